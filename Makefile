PYTHON ?= python3
# make's own HOME is the user's home directory, so ours has a longer name.
MEGUSTA_HOME ?= home
BIN := .venv/bin
UV := $(BIN)/uv
MEGUSTA := $(BIN)/megusta
# Where Python may not keep bytecode as it runs, every start would compile TensorFlow anew.
INSTALL := $(UV) pip install --quiet --python $(BIN)/python $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
need_data = $(if $(DATA),,$(error Say where the data is: make $@ DATA=path/to/folder))

.PHONY: install demo train serve evaluate bench lint pytest quick test requirements stored-home

install: .venv/installed

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/uv
	@echo "Installing into .venv, which takes 4 GB. This is done once."
	@$(INSTALL) --requirement requirements.txt --editable .
	@# The two builds of FAISS share their files, so one goes before the other comes.
	@if nvidia-smi --list-gpus >/dev/null 2>&1; then \
		echo "Found an NVIDIA device: installing CUDA TensorFlow and faiss-gpu" && \
		$(UV) pip uninstall --quiet --python $(BIN)/python faiss-cpu faiss-gpu && \
		$(INSTALL) --constraint requirements.txt 'tensorflow[and-cuda]' faiss-gpu; \
	fi
	@touch $@

demo: install
	$(MEGUSTA) demo $(ARGS)

train: install
	$(need_data)$(MEGUSTA) train "$(DATA)" --home "$(MEGUSTA_HOME)" $(ARGS)

serve: install
	$(MEGUSTA) serve --home "$(MEGUSTA_HOME)" $(ARGS)

evaluate: install
	$(need_data)$(MEGUSTA) evaluate "$(DATA)" --home "$(MEGUSTA_HOME)" $(ARGS)

bench: install
	$(need_data)$(BIN)/python -m benchmarks "$(DATA)" $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@# BuildKit's, hadolint's and ShellCheck's rules. The slow checks would ask a registry.
	$(BIN)/tally lint --slow-checks off --ignore 'tally/*' Dockerfile
	$(BIN)/check-jsonschema --builtin-schema compose-spec compose.yaml

pytest: install
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadgroup --no-loadscope-reorder $(ARGS)

quick: override ARGS += -m "not slow"
quick: lint pytest

test: lint pytest

requirements: | $(BIN)/uv
	$(UV) pip compile --quiet pyproject.toml --extra postgres --extra ray --group dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make requirements" --output-file requirements.txt

stored-home: install
	$(BIN)/python tests/stored/make_home.py
