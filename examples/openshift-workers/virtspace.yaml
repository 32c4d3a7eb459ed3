# The nodes of the cluster "ocp" under the base domain "lab.internal".
# Save the assisted installer's ISO here as discovery.iso, and follow
# docs/how-to/openshift-workers.md.
name: ocp

network:
  cidr: 10.77.0.0/24
  domain: ocp.lab.internal
  dns:
    records: # the API and ingress addresses; no machine gets them
      - {name: api, ip: 10.77.0.5}
      - {name: api-int, ip: 10.77.0.5}
      - {name: "*.apps", ip: 10.77.0.6}

defaults:
  discovery_iso: ./discovery.iso

workspaces:
  control-plane:
    cpus: 4
    memory: 16GiB
    hosts:
      - {name: control0, ip: 10.77.0.11, mac: "52:54:00:aa:00:11"}
      - {name: control1, ip: 10.77.0.12, mac: "52:54:00:aa:00:12"}
      - {name: control2, ip: 10.77.0.13, mac: "52:54:00:aa:00:13"}

  worker: # 2 vCPUs, 8 GiB and a disk of 150 GB each
    hosts: ./workers.csv
