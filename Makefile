# Needs only Python 3.11 or later, make and git. Everything else is installed into .venv or a cache.
PYTHON ?= python3
BIN := .venv/bin
JOBS ?= 4
# The order is tests/conftest.py's: the longest groups first.
PYTEST := $(BIN)/pytest -n $(JOBS) --dist loadgroup --no-loadscope-reorder --durations=40
# Modules are compiled when first imported, since the cloud SDKs hold thousands that never are.
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt

# uv is several times faster, and is given pip's index. INSTALLER=pip heeds all of pip's settings.
INSTALLER ?= uv
INSTALL_pip := $(PIP)
PIP_INDEX = $${PIP_INDEX_URL:-$$($(BIN)/pip config get global.index-url 2>/dev/null)}
INSTALL_uv := UV_DEFAULT_INDEX="$${UV_DEFAULT_INDEX:-$(PIP_INDEX)}" $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python -c constraints.txt
INSTALL := $(INSTALL_$(INSTALLER))

# With this set, every import is cold and three times slower.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-finetune demo-kubernetes demo-serve demo-pipeline cluster cluster-down unit \
	test test-system test-boot test-live lint chaos bench constraints clean

demo: .venv/.product
	PATH="$(abspath $(BIN)):$$PATH" scripts/demo

demo-finetune: .venv/.finetune
	PATH="$(abspath $(BIN)):$$PATH" scripts/demo-finetune $(ARGS)

demo-kubernetes: .venv/.tests
	$(BIN)/python -m ebbtide.tests.cluster.demo_kubernetes

demo-serve: .venv/.tests
	$(BIN)/python -m ebbtide.tests.cluster.demo

demo-pipeline: .venv/.system .venv/.debian
	$(BIN)/python -m ebbtide.tests.cluster.demo_pipeline

cluster: .venv/.tests
	$(BIN)/python -m ebbtide.tests.cluster up

cluster-down: .venv/.tests
	$(BIN)/python -m ebbtide.tests.cluster down

unit: .venv/.tests
	$(BIN)/pytest -q -n 2 --dist loadfile tests/unit

# SYSTEM=1 adds the system tests to the same session. They need root on Debian.
test: .venv/.tests $(if $(SYSTEM),.venv/.system .venv/.debian)
	$(PYTEST) tests/unit tests/integration $(if $(SYSTEM),tests/system)

test-system: .venv/.system .venv/.debian
	$(PYTEST) tests/system

# Boots a Debian image under QEMU. It needs root on Debian, on x86-64.
test-boot: .venv/.tests
	scripts/install-system-packages busybox-static docker-registry e2fsprogs genisoimage \
		mmdebstrap podman qemu-system-x86 socat
	$(BIN)/pytest -v tests/boot

test-live: .venv/.tests
	$(BIN)/pytest -v tests/live

lint: .venv/.tests $(if $(SYSTEM),.venv/.system)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

chaos: .venv/.tests
	$(BIN)/python -m ebbtide.tests.chaos $(ARGS)

bench: .venv/.tests
	$(BIN)/python -m ebbtide.benchmarks $(ARGS)

constraints:
	$(BIN)/pip freeze --exclude-editable --exclude torch | grep '==' > constraints.txt

clean:
	rm -rf .venv build dist *.egg-info

.venv/.pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ebbtide needs Python 3.11+")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	touch $@

.venv/.uv: .venv/.pip constraints.txt
	$(PIP) uv
	touch $@

.venv/.product: .venv/.$(INSTALLER) pyproject.toml constraints.txt
	@echo "Installing ebbtide into .venv. This happens once."
	$(INSTALL) -e '.[examples]'
	touch $@

.venv/.finetune: .venv/.product
	$(PIP) -e '.[finetune]'
	touch $@

.venv/.tests: .venv/.product
	$(INSTALL) -e '.[test]'
	touch $@

# pip chooses the build of torch, since uv would miss a CPU build that pip is set up to find.
.venv/.system: .venv/.tests
	$(PIP) --no-deps "$$(grep -o 'torch==[0-9.]*' pyproject.toml)"
	$(INSTALL) -e '.[system-test]'
	touch $@

.venv/.debian: scripts/install-system-packages | .venv/.pip
	scripts/install-system-packages
	touch $@
