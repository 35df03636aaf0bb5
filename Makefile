VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
OUTPUT = kvscope
BUILD_FLAGS = -trimpath
SHARED ?= ../shared

# The linter's cache is keyed by content but holds paths, so one shared with another checkout reports that one's files.
export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint-cache

.PHONY: build test test-prometheus3 race soak lint generate probes check-probes scorecard figures cost

# The GPU bindings leave their symbols undefined, so a toolchain's -z now would end kvscope before main.
build:
	go build $(BUILD_FLAGS) -ldflags '$(GO_LDFLAGS) -extldflags=-Wl,-z,lazy -X github.com/prometheus/common/version.Version=$(VERSION)' -o $(OUTPUT) ./cmd/kvscope

test:
	go test -timeout 20m $$(go list ./... | grep -v /e2e/soak)

# Engines, logs, the clock and kvscope itself go wrong, under the race detector. Needs root.
soak:
	go test -race -count=1 -timeout 0 ./e2e/soak $(SOAK)

# The rule tests again, under the version 3 engine. Its dependencies are kept in a module of their own.
test-prometheus3:
	cd alerts/prometheus3 && go test -timeout 20m ./...

# The packages that run several goroutines. The detector would slow the simulations of the others tenfold.
race:
	go test -race -short ./cmd/kvscope ./collectors/network ./collectors/scraper ./collectors/gpu ./internal/discover/kube ./internal/web/statuspage ./internal/watch ./internal/web

lint:
	go vet ./...
	go vet -tags soak ./cmd/kvscope
	CGO_ENABLED=0 go vet ./collectors/gpu/dcgm ./collectors/gpu/nvml ./collectors/gpu/gpulib ./collectors/gpu ./nixlprobe
	golangci-lint run
	go mod tidy -diff

generate: probes
	go run ./internal/generate

# Other versions of clang give other bytes, so this one is pinned.
BPF2GO = cd ebpf && go tool bpf2go -cc clang-14 -strip llvm-strip-14 -target amd64,arm64 -go-package ebpf \
	-type constant -type drop -type transport -type state

probes:
	$(BPF2GO) bpf bpf/probes.c -- -Wall -Werror

# Fails when the committed objects are not what the source gives.
check-probes:
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && \
	$(BPF2GO) -output-dir "$$fresh" bpf bpf/probes.c -- -Wall -Werror && \
	for file in "$$fresh"/*; do cmp "$$file" "$${file##*/}" || { echo 'Stale: run make probes' >&2; exit 1; }; done

scorecard: build
	$(SHARED)/scorecard ./kvscope $(SHARED)/recordings
	$(SHARED)/scorecard ./kvscope $(SHARED)/recordings/traffic
	$(SHARED)/scorecard ./kvscope $(SHARED)/recordings/stacks
	$(SHARED)/scorecard ./kvscope $(SHARED)/recordings/engines
	$(SHARED)/scorecard ./kvscope $(SHARED)/logs
	$(SHARED)/scorecard ./kvscope $(SHARED)/logs/unforeseen
	$(SHARED)/scorecard ./kvscope $(SHARED)/logs/engines

# The figures in docs/figures.md, but for those of cost, the soak and real engines.
figures: scorecard
	go test -count=1 -v -run 'TestHealthyEngineHours|TestNoFalseFinding|TestLeakIsRaised' ./internal/detect -hours 1000
	cd alerts/prometheus3 && go test -count=1 -v -timeout 1h -run 'TestHealthyPools|TestFullStops|TestStories' -hours 1000 -pools 100 -seed $$(date +%s)
	go test -count=1 -v -run 'TestAChangingDict|TestReadsOfABusyEngine' -bench . ./internal/proc/cpython
	go test -run '^$$' -bench . ./collectors/scraper
	go test -run '^$$' -bench . -cpu 1 ./collectors/logs/classify
	go test -run '^$$' -bench . ./ebpf
	go test -run '^$$' -bench . -benchtime 1x ./e2e
	cd alerts/prometheus3 && go test -run '^$$' -bench . -benchtime 5x

# kvscope beside Prometheus and node_exporter, on a large node, and as a fleet. Probes need root.
COST ?= .
cost:
	go test -count=1 -v -run '^$$' -bench '$(COST)' -benchtime 1x -timeout 30m ./e2e/cost

.PHONY: lint-scripts image image-dcgm manifest release test-node test-install

IMAGE ?= kvscope:$(VERSION)
BUILDER ?= docker build
LEVELS ?= 1 3

lint-scripts:
	shellcheck .ci/run .ci/fuzz deploy/*.sh deploy/*/*.sh
	actionlint .github/workflows/*.yml

image:
	$(BUILDER) --build-arg VERSION=$(VERSION) --tag $(IMAGE) .

# DCGM_IMAGE is best the one that the cluster's nvidia-dcgm pods run, so that the library fits the host engine.
image-dcgm:
	$(BUILDER) --build-arg VERSION=$(VERSION) --build-arg DCGM_IMAGE=$(or $(DCGM_IMAGE),$(error Set DCGM_IMAGE to an image of DCGM 4)) --target dcgm --tag $(IMAGE) .

manifest:
	tools=$$(deploy/tools.sh) && manifest=$$(PATH="$$tools:$$PATH" deploy/kubernetes/render.sh) && \
	printf '%s\n' "$$manifest" >deploy/kubernetes/kvscope.yaml

release:
	deploy/release.sh $(VERSION) dist $(ARCHES)

# As root: the image and the chart on a throw-away one-node Kubernetes.
test-node:
	tools=$$(deploy/tools.sh) && PATH="$$tools:$$PATH" VERSION=$(VERSION) deploy/node/run.sh $(LEVELS)

test-install:
	deploy/test-install.sh
