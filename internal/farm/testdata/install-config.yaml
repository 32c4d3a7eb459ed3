apiVersion: v1
metadata:
  name: ocp
baseDomain: lab.internal
controlPlane:
  name: master
  replicas: 1
compute:
  - name: worker
    replicas: 1
networking:
  machineNetwork:
    - cidr: 10.78.0.0/24
    - cidr: fd00:78::/64
  clusterNetwork:
    - cidr: 10.128.0.0/14
      hostPrefix: 23
    - cidr: fd01::/48
      hostPrefix: 64
  serviceNetwork:
    - 172.30.0.0/16
    - fd02::/112
platform:
  baremetal:
    apiVIPs:
      - 10.78.0.5
    ingressVIPs:
      - 10.78.0.6
    provisioningNetwork: Disabled
    hosts:
      - name: "no"
        role: worker
        bmc:
          address: redfish-virtualmedia+https://10.78.0.1:7718/redfish/v1/Systems/lab.no
          username: lab.no
          password: secret
          disableCertificateVerification: true
        bootMACAddress: "52:54:00:00:01:21"
        bootMode: UEFI
        rootDeviceHints:
          serialNumber: system
        networkConfig:
          interfaces:
            - name: eth0
              type: ethernet
              state: up
              identifier: mac-address
              mac-address: "52:54:00:00:00:21"
              ipv4:
                enabled: true
                address:
                  - ip: 10.78.0.21
                    prefix-length: 24
              ipv6:
                enabled: true
                address:
                  - ip: fd00:78::21
                    prefix-length: 64
          dns-resolver:
            config:
              server:
                - 10.78.0.1
                - fd00:78::1
          routes:
            config:
              - destination: 0.0.0.0/0
                next-hop-address: 10.78.0.1
                next-hop-interface: eth0
              - destination: ::/0
                next-hop-address: fd00:78::1
                next-hop-interface: eth0
      - name: c0
        role: master
        bmc:
          address: redfish-virtualmedia+https://10.78.0.1:7718/redfish/v1/Systems/lab.c0
          username: lab.c0
          password: secret
          disableCertificateVerification: true
        bootMACAddress: "52:54:00:00:01:11"
        bootMode: UEFISecureBoot
        rootDeviceHints:
          wwn: "0x5000c50015ea71ad"
        networkConfig:
          interfaces:
            - name: eth0
              type: ethernet
              state: up
              identifier: mac-address
              mac-address: "52:54:00:00:00:11"
              ipv4:
                enabled: true
                address:
                  - ip: 10.78.0.11
                    prefix-length: 24
              ipv6:
                enabled: true
                address:
                  - ip: fd00:78::11
                    prefix-length: 64
          dns-resolver:
            config:
              server:
                - 10.78.0.1
                - fd00:78::1
          routes:
            config:
              - destination: 0.0.0.0/0
                next-hop-address: 10.78.0.1
                next-hop-interface: eth0
              - destination: ::/0
                next-hop-address: fd00:78::1
                next-hop-interface: eth0
