# Uses every key that fits a project's own network.
name: lab
pool: fast
x-small: &small
  cpus: 1
  memory: 512MiB
network:
  mode: route
  cidr: 10.77.0.0/24
  domain: lab.internal
  reserved: [10.77.0.5, 10.77.0.8/31, 10.77.0.200-10.77.0.210]
  dns:
    forwarders: [192.0.2.53]
    records:
      - {name: api, ip: 10.77.0.5}
      - {name: "*.apps", ip: 10.77.0.6}
defaults:
  image: debian-12
  ssh_authorized_keys: [./login.pub]
  agent:
    env: {STAGE: test}
workspaces:
  db:
    image: https://images.example/db.qcow2?token=abc
    sha256: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    arch: amd64
    accel: kvm
    cpus: 4
    memory: 1.5GiB
    disk: 40GB
    disks:
      - {name: data, size: 100GiB, serial: PG_DATA, keep: true}
      - {name: scratch, size: 1g}
    user: admin
    user_data: ./cloud-config.yaml
    autostart: true
    firmware: uefi
    secure_boot: true
    tpm: true
    nested: true
    nics:
      - {ip: 10.77.0.20, mac: 52:54:00:aa:00:20}
      - bridge: br0
        ip: 192.168.1.20/24
        gateway: 192.168.1.1
        dns: [192.168.1.1]
        vlan: 30
        mtu: 9000
      - network: storage
    mounts:
      - {source: /srv/dumps, target: /mnt/dumps, read_only: true}
    pci: [0000:01:00.0]
    usb: [1d6b:0002]
    graphics: {type: spice, listen: 0.0.0.0, port: 5901, password: {from_env: DISPLAY_PASSWORD}, insecure: false}
    domain_xml: <domain><devices><watchdog model="i6300esb"/></devices></domain>
    agent:
      env:
        PGPORT: 5432
        PGPASSWORD: {from_file: ./secret.txt}
      startup_script: |
        set -e
        systemctl start postgresql
      ready:
        - tcp: 5432
        - http: http://localhost:8008/health
        - command: pg_isready
      timeout: 1h30m
  web:
    <<: *small
    count: 2
    depends_on: [db]
    graphics: spice
  edge:
    image: ./coreos.qcow2.xz
    ignition: ./config.ign
    agent: {enabled: false}
  control:
    discovery_iso: {pool: isos, volume: cluster.iso}
    installed_probe: {tcp: 6443}
    hosts:
      - {name: control0, ip: 10.77.0.11, mac: "52:54:00:aa:00:11"}
      - [10.77.0.12, 52:54:00:aa:00:12, control1]
  worker:
    discovery_iso: ./cluster.iso
    hosts: ./hosts.csv
