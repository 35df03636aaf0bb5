VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
SHARED ?= ../shared
# The scorecard rows that kvscope has the sources for.
SCORECARD_NEEDS = metrics,state,logs

.PHONY: build test race lint generate scorecard figures

# The GPU bindings leave their symbols undefined, so a toolchain's -z now would end kvscope before main.
build:
	go build -trimpath -ldflags '-extldflags=-Wl,-z,lazy -X github.com/prometheus/common/version.Version=$(VERSION)' -o kvscope ./cmd/kvscope

test:
	go test ./...

# -short leaves out the long simulations, which the race detector would slow tenfold.
race:
	go test -race -short ./...

lint:
	go vet ./...
	CGO_ENABLED=0 go vet ./...
	golangci-lint run
	go mod tidy -diff

generate:
	go run ./internal/generate

scorecard: build
	$(SHARED)/scorecard ./kvscope $(SHARED)/recordings --needs $(SCORECARD_NEEDS)
	$(SHARED)/scorecard ./kvscope $(SHARED)/logs

# Everything in docs/figures.md that needs no real engine.
figures: scorecard
	go test -count=1 -v -run 'TestNoFalseFinding|TestFullStop|TestLeakIsRaised' ./internal/detect
	go test -count=1 -v -run 'TestAChangingDict|TestReadsOfABusyEngine' -bench . ./internal/cpython
	go test -run '^$$' -bench . ./collectors/vllm
	go test -run '^$$' -bench . -benchtime 1x ./e2e
