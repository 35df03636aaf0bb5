version: "2"

linters:
  enable:
    - bodyclose
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        detectors-do-no-io:
          files: ["**/internal/detect/**", "**/internal/engine/*/meter/*.go", "**/internal/model/*.go", "**/internal/catalogue/*.go", "**/internal/wording/*.go", "!$test"]
          list-mode: strict
          allow: [cmp, errors, fmt, iter, maps, math, net/netip, slices, strconv, strings, time, unicode, github.com/kvscope/kvscope/internal/catalogue, github.com/kvscope/kvscope/internal/detect, github.com/kvscope/kvscope/internal/engine, github.com/kvscope/kvscope/internal/model, github.com/kvscope/kvscope/internal/wording]
        detectors-know-no-engine:
          files: ["**/internal/detect/*/*.go"]
          deny:
            - pkg: github.com/kvscope/kvscope/internal/engine
              desc: a detector judges the engine's model.Account
        simulator-stands-alone:
          files: ["**/internal/simulate/*.go", "!$test"]
          deny:
            - pkg: github.com/kvscope/kvscope
              desc: the simulator must not share a mistake with the detectors
        product-starts-no-process:
          # The canary runs kvscope itself again, since NIXL can hang or abort.
          files: ["!$test", "!**/internal/testenv/*.go", "!**/internal/canary/child.go"]
          deny:
            - pkg: os/exec
              desc: kvscope is privileged, and runs nothing
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^model\.(Metrics\.\w+|Settings\.\w+|Series)$
          msg: a detector judges the engine's model.Account, and not its own series or settings
        - pattern: ^time\.(Now|Since|Until)$
          msg: detectors read no clock
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: internal/(detect|wording)/
      - linters: [forbidigo]
        path: _test\.go
      # This file only picks the adapter.
      - linters: [forbidigo]
        path: internal/detect/detect\.go
        text: \.Adapter
      # cgo writes 0 == 0 into each call that takes a pointer.
      - linters: [gocritic]
        path: nixlprobe/
        text: dupSubExpr

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kvscope/kvscope]
