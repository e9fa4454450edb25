PYTHON ?= python3
# make's own HOME is the user's home directory, so ours has a longer name.
MEGUSTA_HOME ?= home
BIN := .venv/bin
UV := $(BIN)/uv
MEGUSTA := $(BIN)/megusta
# Where Python may not keep bytecode as it runs, every start would compile TensorFlow anew.
INSTALL := $(UV) pip install --quiet $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
PYTEST := $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadgroup --no-loadscope-reorder
TORCH ?= torch==2.13.0
need_data = $(if $(DATA),,$(error Say where the data is: make $@ DATA=path/to/folder))

.PHONY: install install-torch install-serving demo train serve evaluate bench lint pytest quick test \
	prepare-kernels prepare-encoders requirements stored-home

install: .venv/installed

install-torch: .venv-torch/installed

install-serving: .venv-serving/bin/pip
	.venv-serving/bin/pip install --quiet --constraint requirements.txt './serving[s3]'

.venv-serving/bin/pip:
	$(PYTHON) -m venv .venv-serving

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/uv
	@echo "Installing into .venv, which takes 4 GB. This is done once."
	@$(INSTALL) --python .venv --requirement requirements.txt --editable .
	@# Both CUDA builds are for x86-64 only. The two builds of FAISS share files, so one goes before the other comes.
	@if [ "$$(uname -m)" = x86_64 ] && nvidia-smi --list-gpus >/dev/null 2>&1; then \
		echo "Found an NVIDIA device: installing CUDA TensorFlow and faiss-gpu" && \
		$(UV) pip uninstall --quiet --python .venv faiss-cpu faiss-gpu && \
		$(INSTALL) --python .venv --constraint requirements.txt 'tensorflow[and-cuda]' faiss-gpu; \
	fi
	@touch $@

# PyTorch comes through pip, whose settings may name a source of builds without CUDA.
.venv-torch/installed: requirements.txt pyproject.toml | $(BIN)/uv
	@echo "Installing into .venv-torch, with PyTorch and no TensorFlow. This is done once."
	@$(PYTHON) -m venv --without-pip .venv-torch
	@$(BIN)/pip --python .venv-torch install --quiet --no-compile '$(TORCH)'
	@$(INSTALL) --python .venv-torch --requirement requirements.txt --excludes without-tensorflow.txt --editable '.[torch]'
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
	$(PYTEST) $(ARGS)

quick: override ARGS += -m "not slow"
quick: lint pytest

prepare-kernels prepare-encoders: prepare-%: install
	$(BIN)/python tests/prepare.py $*

test: prepare-kernels prepare-encoders lint install-torch
	$(PYTEST) $(ARGS)

requirements: | $(BIN)/uv
	$(UV) pip compile --quiet pyproject.toml --extra postgres --extra ray --extra s3 --group dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make requirements" --output-file requirements.txt

stored-home: install
	$(BIN)/python tests/stored/make_home.py
