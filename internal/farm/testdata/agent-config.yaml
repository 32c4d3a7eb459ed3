apiVersion: v1beta1
kind: AgentConfig
metadata:
  name: ocp
rendezvousIP: 10.78.0.11
hosts:
  - hostname: "no"
    role: worker
    interfaces:
      - name: eth0
        macAddress: "52:54:00:00:00:21"
      - name: eth1
        macAddress: "52:54:00:00:01:21"
    rootDeviceHints:
      serialNumber: system
    networkConfig:
      interfaces:
        - name: eth0
          type: ethernet
          state: up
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
  - hostname: c0
    role: master
    interfaces:
      - name: eth0
        macAddress: "52:54:00:00:00:11"
      - name: eth1
        macAddress: "52:54:00:00:01:11"
    rootDeviceHints:
      wwn: "0x5000c50015ea71ad"
    networkConfig:
      interfaces:
        - name: eth0
          type: ethernet
          state: up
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
