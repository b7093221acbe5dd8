PYTHON ?= python3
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

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("scumble needs Python 3.11 or newer: add PYTHON=python3.12, say.")'
	@echo "Installing into .venv. This happens once and takes a few minutes." >&2
	@$(PYTHON) -m venv .venv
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
