version: "2"
run:
  build-tags: [e2e]
linters:
  default: standard
  disable: [govet] # `make vet` runs it
  enable: [bodyclose, depguard, errorlint, forbidigo, gocritic, misspell, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    forbidigo:
      forbid:
        - pattern: ^log\.(Fatal|Panic)
          msg: return an error
    depguard:
      # Imports point one way:
      # cmd → internal/cli → workspace → {libvirt, isobuilder, layout} → spec
      rules:
        spec:
          files: ["**/spec/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/layout, desc: spec is the bottom layer}
            - {pkg: github.com/virtspace/virtspace/internal/libvirt, desc: spec is the bottom layer}
            - {pkg: github.com/virtspace/virtspace/isobuilder, desc: spec is the bottom layer}
        layout:
          files: ["**/layout/**", "**/isobuilder/**", "!$test"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/libvirt, desc: layout and isobuilder talk to no host}
            - {pkg: os/exec, desc: layout and isobuilder run no program}
        below-workspace:
          files: ["**/spec/**", "**/layout/**", "**/isobuilder/**", "**/libvirt/**", "**/internal/agent/**", "**/internal/image/**", "**/internal/ssh/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/workspace, desc: workspace is above this package}
        below-cli:
          files: ["!**/cmd/**", "!**/internal/cli/**", "!**/deploy/**", "!**/test/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/cli, desc: only commands import the CLI}
        libvirt-rpc:
          files: ["!**/libvirt/**", "!**/test/**"]
          deny:
            - {pkg: github.com/digitalocean/go-libvirt, desc: only package libvirt speaks to libvirtd}
        kubernetes:
          files: ["!**/internal/kube/**", "!**/cmd/virtspace-controller/**", "!**/test/**"]
          deny:
            - {pkg: k8s.io, desc: only the controller links Kubernetes}
            - {pkg: sigs.k8s.io, desc: only the controller links Kubernetes}
            - {pkg: github.com/virtspace/virtspace/internal/kube, desc: only the controller links Kubernetes}
        agent:
          files: ["**/internal/agent/**", "**/cmd/virtspace-agent/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/libvirt, desc: the agent stays small}
            - {pkg: github.com/virtspace/virtspace/spec, desc: the agent stays small}
            - {pkg: libvirt.org, desc: the agent stays small}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
