SHELL := bash
.SHELLFLAGS := -o pipefail -c
MAKEFLAGS += --no-print-directory

PREFIX ?= /usr/local
VERSION := $(shell deploy/package/version)

# The same settings everywhere, so that builds, lint and tests share Go's cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false -gcflags=all=-dwarf=false $(filter-out -trimpath -buildvcs=% -gcflags=%,$(GOFLAGS))
export VIRTSPACE_TEST_BIN := $(CURDIR)/bin/virtspace
test_cache := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/virtspace-test
mirror := $(abspath $(or $(VIRTSPACE_TEST_PROVIDER_MIRROR),$(test_cache)/providers))
# Where test/deps/tools puts what is not on PATH.
export PATH := $(PATH):$(test_cache)/tools/bin
# A cached finding names its file by the full path, and is reported despite its //nolint once that path is gone.
export GOLANGCI_LINT_CACHE := $(test_cache)/lint/$(firstword $(shell pwd -P | cksum))
# Go's tools are faster when they collect less garbage.
build vet lint unit: export GOGC := 400
build vet lint unit: export GOMEMLIMIT := 3GiB

go_build = go build -ldflags '-s -w -X github.com/virtspace/virtspace/internal/version.Version=$(VERSION)'
agents := bin/virtspace-agent-linux-amd64 bin/virtspace-agent-linux-arm64
provider := bin/terraform-provider-virtspace
controller := bin/virtspace-controller
garm := bin/garm-provider-virtspace
# The engines pass over 0.0.0 and any version but X.Y.Z, and each looks under its own registry's name.
provider_version = $(or $(shell sed -nE 's/^v?([0-9]+\.[0-9]+\.[0-9]+).*/\1/p' <<<'$(VERSION)'),0.0.1)
provider_dirs = $(addsuffix /virtspace/virtspace/$(provider_version)/$(shell go env GOOS)_$(shell go env GOARCH),\
	bin/providers/registry.opentofu.org bin/providers/registry.terraform.io)
generated_sum := internal/kube/api/generated.sum
results := .cache/results
summary := .cache/summary
# The packages that work through one long test go first, so that no core idles at the end.
e2e_packages = $(addprefix ./test/e2e/,realhost/ terraform/ publishers/ care/ kubernetes/ provider/ boot/ discovery/ runners/ metal/ networks/) $(sort $(dir $(shell grep -rlE --include='*_test.go' '^//go:build e2e' .)))

.PHONY: build install package image check test test-all e2e race providers vagrant demo bench generate clean help
.PHONY: vet lint unit deps guests bin/virtspace bin/providers bin/share $(provider) $(controller) $(agents) $(summary)

build: bin/virtspace $(garm) $(agents) bin/providers $(controller) bin/share ## Build the static binaries into bin/

bin/virtspace $(provider) $(controller): bin/%:
	$(go_build) -o $@ ./cmd/$*

$(garm):
	mkdir -p bin && ln -sf virtspace $@

# A filesystem mirror. The provider finds the agents beside itself.
bin/providers: $(provider) $(agents)
	rm -rf $@
	for dir in $(provider_dirs); do mkdir -p $$dir && ln $^ $$dir || exit; done

$(agents): bin/virtspace-agent-linux-%:
	GOOS=linux GOARCH=$* $(go_build) -o $@ ./cmd/virtspace-agent

bin/share:
	rm -rf $@
	go run ./deploy/package/manpages '$(VERSION)' $@
	gzip -n $@/man/man1/*

package: build ## Build a tarball, a .deb and an .rpm into dist/
	deploy/package/build '$(VERSION)' dist

image: $(controller) $(agents) ## Build the controller's OCI image into dist/image, without Docker
	deploy/image/build '$(VERSION)' dist/image

# sudo often hides go; what `make build` left is installed then.
install: $(if $(shell command -v go),build) ## Install into PREFIX (/usr/local), under DESTDIR
	umask 022 && mkdir -p "$(DESTDIR)$(PREFIX)"/{bin,libexec/virtspace}
	install -m 755 $(agents) "$(DESTDIR)$(PREFIX)/libexec/virtspace"
	install -m 755 bin/virtspace $(controller) "$(DESTDIR)$(PREFIX)/bin"
	ln -sf virtspace "$(DESTDIR)$(PREFIX)/$(garm)"
	umask 022 && install -D -m 644 deploy/systemd/virtspace.service "$(DESTDIR)$(PREFIX)/lib/systemd/system/virtspace.service"
	umask 022 && install -D -m 644 deploy/systemd/virtspace.sysusers "$(DESTDIR)$(PREFIX)/lib/sysusers.d/virtspace.conf"
	umask 022 && for file in $$(find bin/share -type f); do install -D -m 644 $$file "$(DESTDIR)$(PREFIX)/$${file#bin/}" || exit; done
	umask 022 && for dir in bin/providers/*/*/*/*/*; do \
		to="$(DESTDIR)$(PREFIX)/share/terraform/plugins/$${dir#bin/providers/}"; \
		mkdir -p "$$to" && install -m 755 $$dir/* "$$to" && ln -sfr "$$to/$(notdir $(provider))" "$(DESTDIR)$(PREFIX)/libexec/virtspace" || exit; done

check: vet lint unit ## Lint and run the unit tests; needs no root

vet:
	go build ./...
	VET=$$(go tool -n vet) go vet -vettool "$(CURDIR)/test/vet" -tags e2e ./...

lint:
	@test/deps/tools golangci-lint
	@sha256sum --quiet --check $(generated_sum) || { echo 'The Kubernetes definitions are stale: run `make generate`'; exit 1; }
	golangci-lint run --allow-serial-runners ./...
	grep -rlIZE --exclude-dir={.git,.cache,bin,dist,testdata} --exclude='*.'{go,md,yaml,txt,txtar} \
		'^#(!.*[/ ](ba)?sh$$| shellcheck shell=)' . | xargs -0 shellcheck

# These start no goroutine. The race detector would slow their property tests, and compile all of Kubernetes again.
tested = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)
unraced = %/spec %/layout %/internal/plan %/isobuilder %/internal/terraform %/kube/controller %/kube/link %/test/docs %/test/summary
unit: $(summary)
	@{ CGO_ENABLED=1 go test -vet off -race -json $(filter-out $(unraced),$(tested)); raced=$$?; \
		go test -vet off -json $(filter $(unraced),$(tested)) && exit $$raced; } | $(summary) record $(results)/unit.json

# Go compiles each package outside the lab, and runs it in a lab of its own.
e2e: build image guests providers $(summary) ## Run the end-to-end tests in the lab; RUN=REGEXP and PACKAGES=DIRS pick some
	VIRTSPACE_TEST_PROVIDER_MIRROR='$(mirror)' go test -vet off -tags e2e -json -count 1 -p 2 -parallel 2 -timeout $(if $(VIRTSPACE_TEST_LONG),3h,40m) -run "$$RUN" \
		-exec "'$(CURDIR)/test/lab/run'" $(or $(PACKAGES),$(e2e_packages)) | \
		$(summary) record -each $(results)/e2e.json
export RUN := $(value RUN)

# A CLI that meets a race exits with 66, which fails its test.
concurrent_tests := TestTenProjectsAtOnce|TestTwoUpsOfOneProject|TestOneThatCannotBeMade|TestDependencies|TestParallelProcesses|TestThreeServersOnOnePort|TestUDP
race: build guests $(summary) ## Run the concurrent end-to-end tests with a race-built CLI
	CGO_ENABLED=1 go build -race -o bin/virtspace-race ./cmd/virtspace
	VIRTSPACE_TEST_BIN='$(CURDIR)/bin/virtspace-race' go test -vet off -tags e2e -json -count 1 -p 1 -parallel 2 -timeout 30m -run '$(concurrent_tests)' \
		-exec "'$(CURDIR)/test/lab/run'" ./test/e2e/fleet ./test/e2e/runners ./test/e2e/serve | $(summary) record -each $(results)/race.json

# Without a mirror of the user's, one is filled from the registries.
providers:
	$(if $(VIRTSPACE_TEST_PROVIDER_MIRROR),,test/deps/providers '$(mirror)' || echo 'Note: the tests with the libvirt and Coder providers will skip.')

vagrant: ## Run the end-to-end tests on a Debian and a Fedora host, with nested KVM; needs vagrant-libvirt
	@test/deps/install test
	@$(MAKE) build
	mkdir -p .cache && test/vagrant/bundle .cache/vagrant.tar
	cd test/vagrant && vagrant up --provider libvirt --no-parallel

guests:
	test/guests/build tiny panic no-cloud-init debian debian-cloud live $(if $(VIRTSPACE_TEST_LONG),tiny-arm64 ipxe enterprise host host-selinux) >/dev/null

deps:
	test/deps/install test

$(summary):
	@go build -o $@ ./test/summary

# Installing and guest builds run beside Go's work. The end-to-end tests get
# the machine to themselves.
test: ## Install what is missing, then run check and e2e
	@((EUID == 0)) || sudo true
	@test/deps/install go
	@rm -rf $(results) && mkdir -p $(results)
	@$(MAKE) $(summary)
	@$(MAKE) -j2 step-guests step-unit
	@$(MAKE) step-e2e
	@$(if $(VIRTSPACE_TEST_LONG),$(MAKE) step-race)
	@$(summary) total $(results)

test-all: export VIRTSPACE_TEST_LONG := 1
test-all: test ## The same, with the slow tests, both publisher-like guests, the test hosts and race

step-guests: step-deps
step-vet: step-build
step-lint: step-vet step-deps
step-unit: step-lint

# A step notes its failure for the summary, and lets the others go on.
$(addprefix step-,deps guests build vet lint unit e2e race): step-%:
	@$(MAKE) $* || touch $(results)/$*.failed; echo "$* took $$SECONDS s"

demo: ## Install what is missing, then boot, enter and remove a Debian workspace in the lab
	@test/deps/install demo
	@$(MAKE) bin/virtspace $(agents)
	image=$$(test/guests/build debian-cloud) && test/lab/run test/lab/demo "$$image"

bench: ## Measure speed and memory in the lab, beside virt-install and Vagrant; ONLY=NAME picks one
	@test/deps/install bench
	@$(MAKE) build
	go build -o .cache/bench ./test/bench
	test/guests/build tiny debian-aslr debian-cloud >/dev/null
	status=0; for name in $(or $(ONLY),fleet crowd queue runner backup ports redfish boot jobs cluster); do test/lab/run .cache/bench -only $$name || status=1; done; exit $$status

generate: ## Rewrite the JSON Schema, the references and the Kubernetes definitions
	go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./internal/kube/api output:crd:dir=deploy/helm/virtspace/crds
	sha256sum internal/kube/api/*.go deploy/helm/virtspace/crds/* >$(generated_sum)
	go test ./spec ./internal/cli -update

clean: ## Remove binaries and test results; cached guests and tools stay
	rm -rf bin dist .cache

help: ## List these targets
	@sed -nE 's/^([a-z0-9-]+):.* ## (.*)/\1|\2/p' Makefile | awk -F '|' '{ printf "%-9s %s\n", $$1, $$2 }'
