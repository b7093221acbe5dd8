VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
LAST := .last-stylize.json

# $(call flag,--name,VALUE) is nothing for an empty value. The quotes keep spaces in paths.
quote = '$(subst ','\'',$(1))'
flag = $(if $(2),$(1) $(call quote,$(2)))
dataset = $(if $(DATASET),$(call quote,$(DATASET)))
styles = $(call flag,--mode,$(MODE)) $(call flag,--paintings,$(PAINTINGS))

.PHONY: help install demo stylize train test lint bench

help:
	@echo "make demo     the whole job on generated images, on any machine"
	@echo "make stylize  DATASET=pacs [MODE=inter|intra|painting] [PAINTINGS=dir] [ARGS=...]"
	@echo "make train    [DATASET=...] [TARGET=...] [RECIPE=...] [P=...] [ARGS=...]"
	@echo "make install  only set up .venv, for the other commands: $(BIN)/scumble --help"
	@echo "make test, make lint, make bench"

install: .venv/installed

.venv/pyvenv.cfg: .python-version
	@$(PYTHON) -V 2>&1 | grep -qF 'Python $(VERSION).' || { \
		echo "scumble needs Python $(VERSION), which $(PYTHON) is not. Install it, or add PYTHON=its path." >&2; exit 1; }
	@$(PYTHON) -m venv --clear .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Installing into .venv. This happens once and takes a few minutes." >&2
	@$(BIN)/python -m pip install -qq --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: install
	@$(BIN)/scumble demo $(ARGS)

stylize: install
	@$(BIN)/scumble stylize $(dataset) $(styles) --record $(LAST) $(ARGS)

train: install
	@$(BIN)/scumble train $(dataset) $(styles) --after $(LAST) $(call flag,--target,$(TARGET)) \
		$(call flag,--recipe,$(RECIPE)) $(call flag,--p,$(P)) $(ARGS)

test: install
	$(BIN)/python -m pytest -q -n 2 $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	@$(BIN)/python -m benchmarks $(ARGS)
