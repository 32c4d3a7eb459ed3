# Blank servers with BMCs, for Ironic, Metal3 or OpenShift's installer. See docs/how-to/bare-metal.md.
name: metal

network:
  cidr: 10.78.0.0/24
  cidr6: fd00:78::/64
  domain: ocp.lab.internal
  dns:
    records:
      - {name: api, ip: 10.78.0.5}
      - {name: api, ip: "fd00:78::5"}
      - {name: "*.apps", ip: 10.78.0.6}
      - {name: "*.apps", ip: "fd00:78::6"}

networks:
  provisioning:
    mode: isolated
    cidr: 172.22.0.0/24
    dhcp: false # the installer brings its own server

workspaces:
  node:
    blank: true
    hosts: ./nodes.csv
    firmware: uefi
    cpus: 2
    memory: 8GiB
    disk: 120GB
    root_disk: {bus: scsi, serial: system}
    nics:
      - {}
      - {network: provisioning}
    bmc: gateway # so that an installer in a VM reaches it too
    running: false # until it is turned on through its BMC
