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
      # docs/architecture.md says what each package may touch.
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
        plan:
          files: ["**/internal/plan/**", "!$test"]
          list-mode: strict # without context, it can call nothing that reaches a host
          allow: [cmp, errors, fmt, maps, net/netip, path$, slices, strings, sync, time, github.com/agext/levenshtein, libvirt.org/go/libvirtxml,
                  github.com/virtspace/virtspace/spec, github.com/virtspace/virtspace/internal/fault, github.com/virtspace/virtspace/internal/layout,
                  github.com/virtspace/virtspace/internal/libvirt, github.com/virtspace/virtspace/internal/redact, github.com/virtspace/virtspace/internal/state]
        family:
          files: ["**/internal/family/**"]
          deny:
            - {pkg: context, desc: a family reaches no host}
            - {pkg: github.com/virtspace/virtspace/internal/libvirt, desc: a family reaches no host}
            - {pkg: github.com/virtspace/virtspace/internal/state, desc: a family reaches no host}
        state:
          files: ["**/internal/state/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/plan, desc: state only reads}
            - {pkg: github.com/virtspace/virtspace/internal/store, desc: state only reads}
            - {pkg: github.com/virtspace/virtspace/internal/networks, desc: state only reads}
            - {pkg: github.com/virtspace/virtspace/internal/lock, desc: state only reads}
        observe:
          files: ["**/internal/observe/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/apply, desc: observe changes no workspace}
            - {pkg: github.com/virtspace/virtspace/internal/boot, desc: observe changes no workspace}
            - {pkg: github.com/virtspace/virtspace/internal/networks, desc: observe changes no workspace}
            - {pkg: github.com/virtspace/virtspace/internal/lock, desc: observe changes no workspace}
        acting:
          files: ["**/internal/apply/**", "**/internal/boot/**", "**/internal/store/**", "**/internal/networks/**", "**/internal/ready/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/observe, desc: what acts does not plan}
            - {pkg: github.com/virtspace/virtspace/internal/converge, desc: what acts does not plan}
        archive:
          files: ["**/internal/archive/**", "**/internal/registry/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/libvirt, desc: archives and registries know no host}
            - {pkg: github.com/virtspace/virtspace/internal/state, desc: archives and registries know no host}
        proxy:
          files: ["**/internal/serve/ports/**", "**/internal/sockets/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/libvirt, desc: the proxy is given its routes}
            - {pkg: github.com/virtspace/virtspace/internal/state, desc: the proxy is given its routes}
        one-executor:
          files: ["!**/internal/converge/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/apply, desc: only converge carries a plan out; it has the review and the locks}
        face:
          files: ["**/workspace/*.go"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/observe, desc: a verb is one call of the package that does its work}
            - {pkg: github.com/virtspace/virtspace/internal/lock, desc: a verb is one call of the package that does its work}
            - {pkg: github.com/virtspace/virtspace/internal/networks, desc: a verb is one call of the package that does its work}
        through-workspace:
          files: ["**/internal/cli/**", "**/internal/garm/**", "**/internal/kube/controller/**"]
          deny:
            - {pkg: github.com/virtspace/virtspace/internal/converge, desc: use the verbs of workspace or hypervisor}
            - {pkg: github.com/virtspace/virtspace/internal/observe, desc: use the verbs of workspace or hypervisor}
            - {pkg: github.com/virtspace/virtspace/internal/plan, desc: use the verbs of workspace or hypervisor}
            - {pkg: github.com/virtspace/virtspace/internal/state, desc: use the verbs of workspace or hypervisor}
            - {pkg: github.com/virtspace/virtspace/internal/store, desc: use the verbs of workspace or hypervisor}
            - {pkg: github.com/virtspace/virtspace/internal/carry, desc: use the verbs of workspace or hypervisor}
            - {pkg: github.com/virtspace/virtspace/internal/boot, desc: use the verbs of workspace or hypervisor}
            - {pkg: github.com/virtspace/virtspace/internal/networks, desc: use the verbs of workspace or hypervisor}
        below-workspace:
          files: ["!**/internal/cli/**", "!**/internal/garm/**", "!**/internal/kube/controller/**", "!**/test/**", "!$test"]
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
