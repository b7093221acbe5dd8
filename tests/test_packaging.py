import inspect
import subprocess
import tomllib
from pathlib import Path

import pytest

import scumble

ROOT = Path(__file__).parent.parent


def test_every_package_and_data_file_is_listed_for_the_wheel():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = [ROOT / folder for folder in setuptools["package-dir"].values()]
    packages = {path.parent for folder in folders for path in folder.rglob("__init__.py")}
    names = {"scumble." + ".".join(p.relative_to(ROOT).parts) for p in packages}
    assert {n.replace("scumble.scumble", "scumble") for n in names} == set(setuptools["packages"])
    shipped = {
        f for p in packages for glob in setuptools["package-data"]["*"] for f in p.glob(glob)
    }
    files = {path for folder in folders for path in folder.rglob("[!.]*") if path.is_file()}
    assert {path for path in files if path.suffix not in (".py", ".pyc")} == shipped


def test_every_public_name_is_documented_and_no_module_hides_it():
    for name in dir(scumble):
        assert inspect.getdoc(getattr(scumble, name))
        assert not (ROOT / "scumble" / f"{name}.py").exists()


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        (["stylize", "DATASET=my photos", "MODE=intra"], "stylize 'my photos' --mode 'intra'"),
        (
            ["train", "TARGET=Real World", "P=0.5", "ARGS=--epochs 3"],
            "'Real World' --p '0.5' --epochs 3",
        ),
    ],
)
def test_make_passes_its_variables_on(words, wanted):
    done = subprocess.run(["make", "-n", "-C", ROOT, *words], capture_output=True, text=True)
    assert wanted in " ".join(done.stdout.replace("\\\n", " ").split())
