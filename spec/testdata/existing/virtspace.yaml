# Joins a network that exists, and spells values in the less usual ways.
network:
  use: default
  register: Yes
  cidr: 192.168.122.0/24
  reserved: 192.168.122.5
  dns:
    records: [{name: API, ip: 192.168.122.5}]
defaults:
  discovery_iso: {pool: isos}
  accel: TCG
workspaces:
  one:
    discovery_iso: {volume: a.iso}
    cpus: "4"
    graphics: off
  two:
    image: Ubuntu-24.04
    accel: null
    depends_on: one
    agent:
      env: {V: 1.10, X: true, EMPTY: }
