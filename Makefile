.DEFAULT_GOAL := help
.PHONY: help build demo test soak bench api api-if-changed lint crds control-plane measure static image dist e2e-node e2e-git

TARGET := $(or $(CARGO_TARGET_DIR),target)
HOST = $(shell rustc --print host-tuple)
VERSION = $(shell sed -n "s/^appVersion: //p" charts/thorq/Chart.yaml)
DIST ?= $(TARGET)/dist
IMAGE ?= thorq:$(VERSION)
# Where the files of `make dist` will be published. The krew manifest has to say so.
DOWNLOAD_URL ?= https://example.com/thorq/v$(VERSION)
PROGRAMS := thorq thorq-operator thorq-extender thorq-accounting thorq-measure
FETCH := python3 scripts/fetch_tools.py
SEMVER := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/thorq/semver-checks
# The commit of the first release, which every later one stays compatible with.
RELEASE := cb8f248
SEMVER_VERSION := 0.51.0
# Stands for all that the result of the API check depends on.
API_DIGEST = $(shell { echo $(RELEASE) $(SEMVER_VERSION); \
  find policy/Cargo.toml policy/src -type f | LC_ALL=C sort | xargs sha256sum; } | sha256sum | cut -d ' ' -f 1)

help: ## List these tasks
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-15s %s\n", $$1, $$2}' Makefile

build: ## Build every program
	cargo build --locked --workspace

measure: ## Build thorq-measure as a static program, to copy into any image
	cargo rustc --locked --release -p thorq-measure --bin thorq-measure -- -C target-feature=+crt-static -C strip=symbols

static: ## Build the programs, statically linked, into target/static
	RUSTFLAGS='-C target-feature=+crt-static -C strip=symbols' \
	  cargo build --locked --release --target $(HOST) $(PROGRAMS:%=--package %)
	mkdir -p $(TARGET)/static
	cp $(PROGRAMS:%=$(TARGET)/$(HOST)/release/%) $(TARGET)/$(HOST)/release/kubectl-thorq $(TARGET)/static

image: static ## Pack them as target/thorq-image.tar, with no Docker; IMAGE is its name
	python3 scripts/pack_image.py --tag $(IMAGE) --output $(TARGET)/thorq-image.tar $(PROGRAMS:%=$(TARGET)/static/%)

dist: ## Build a release in target/dist: the image, the chart, the command, a krew manifest and checksums
	@[ $(HOST) = x86_64-unknown-linux-gnu ] || { echo "make dist needs Linux on amd64, and this is $(HOST)" >&2; exit 1; }
	$(MAKE) static
	python3 scripts/pack_release.py --programs $(TARGET)/static --output $(DIST) --image '$(IMAGE)' \
	  --download-url '$(DOWNLOAD_URL)' --helm "$$($(FETCH) control-plane)/helm"

# It has a folder of its own, so that it cannot replace a release that is about to be published.
e2e-node: ## As root: install such a release on a real kubelet, in namespaces of its own, and run jobs
	$(MAKE) dist DIST=$(TARGET)/dist-to-check IMAGE=thorq:$(VERSION)
	scripts/node/run.sh $(TARGET)/dist-to-check

e2e-git: ## Install the last commit from its git URL, outside the checkout, and run a job
	scripts/check_git_install.sh "file://$(CURDIR)"

control-plane: ## Fetch the pinned Kubernetes programs, etcd and Helm
	@$(FETCH) control-plane >/dev/null

demo: build control-plane ## Show a backfill, a priority change, advice and a report on a local cluster
	@scripts/demo.sh $(TARGET)/debug/thorq-local

# The e2e tests mostly wait, so more of them run at once than there may be cores.
# GOGC has Kubernetes' programs collect garbage less often. The benchmarks leave it alone.
test: build control-plane ## Run every test, the e2e ones and the tutorial too
	@$(FETCH) browser >/dev/null
	@$(FETCH) clients >/dev/null
	@$(FETCH) postgres >/dev/null
	GOGC=400 cargo test --locked --workspace --no-fail-fast -- --test-threads=4
	python3 scripts/check_tutorial.py docs/tutorial.md

soak: build control-plane ## Run the long tests: 20,000 simulated faults, more jobs against replay, a gang of 5,000, and ten minutes with no database
	THORQ_FAULTS=20000 THORQ_CASES=200 cargo test --locked --workspace --lib -- no_node_is_overcommitted under_every_built_in
	cargo test --locked --workspace --test cluster a_gang_of_5000 -- --ignored
	THORQ_OUTAGE=600 cargo test --locked --workspace --test cluster while_the_database_is_down

bench: control-plane ## Measure speed, beside a baseline from the same run
	cargo build --locked --workspace --release --bins --bench '*'
	cargo bench --locked --workspace --bench '*'

api: ## Check that what compiled against the released thorq-policy still does, and record the pass
	CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --root $(SEMVER) cargo-semver-checks@$(SEMVER_VERSION)
	$(SEMVER)/bin/cargo-semver-checks semver-checks --package thorq-policy --baseline-rev $(RELEASE) --release-type minor
	echo $(API_DIGEST) >policy/api-checked.sha256

# The checker takes nine minutes to build on two cores, and the crate seldom changes.
api-if-changed: ## The same, unless the crate is as it was at the recorded pass
	@if grep -qx $(API_DIGEST) policy/api-checked.sha256; then echo "thorq-policy is as it was when make api passed"; else $(MAKE) api; fi

lint: ## Run rustfmt, clippy, cargo deny, helm lint, the other languages' linters, and the promtool on the PATH
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	"$$($(FETCH) control-plane)/helm" lint --strict --kube-version 1.30.0 charts/thorq
	promtool check rules charts/thorq/alerts.yaml
	set -e; bin=$$($(FETCH) linters); \
	"$$bin/cargo-deny" --locked check licenses sources; \
	"$$bin/ruff" check --no-cache scripts; \
	"$$bin/ruff" format --no-cache --check --line-length 110 scripts; \
	"$$bin/mypy" --strict --cache-dir /dev/null scripts; \
	"$$bin/biome" lint --error-on-warnings cli/src/dashboard; \
	CONDA_PREFIX=$$bin/.. PATH=$$bin:$$PATH tsc --noEmit --strict --allowJs --checkJs --target es2022 cli/src/dashboard/*.js; \
	"$$bin/shellcheck" --external-sources .ci/run scripts/*.sh scripts/node/*.sh examples/ci/*.sh

crds: ## Write the chart's CRDs and docs/reference/resources.md from the Rust types
	cargo build --quiet --workspace --examples
	$(TARGET)/debug/examples/crds >$(TARGET)/crds.yaml
	$(TARGET)/debug/examples/crds reference >$(TARGET)/reference.md
	mv $(TARGET)/crds.yaml charts/thorq/templates/crds.yaml
	mv $(TARGET)/reference.md docs/reference/resources.md
