nodes:
  - name: "no"
    driver: redfish
    boot_interface: redfish-virtual-media
    driver_info:
      redfish_address: https://10.78.0.1:7718
      redfish_system_id: /redfish/v1/Systems/lab.no
      redfish_username: lab.no
      redfish_password: secret
      redfish_verify_ca: "false"
    properties:
      cpu_arch: x86_64
      cpus: 2
      memory_mb: 8192
      capabilities: boot_mode:uefi
      root_device:
        serial: system
    network_data:
      links:
        - id: eth0
          type: phy
          ethernet_mac_address: "52:54:00:00:00:21"
        - id: eth1
          type: phy
          ethernet_mac_address: "52:54:00:00:01:21"
      networks:
        - id: eth0-ipv4
          network_id: eth0-ipv4
          link: eth0
          type: ipv4
          ip_address: 10.78.0.21
          netmask: 255.255.255.0
          routes:
            - network: 0.0.0.0
              netmask: 0.0.0.0
              gateway: 10.78.0.1
        - id: eth0-ipv6
          network_id: eth0-ipv6
          link: eth0
          type: ipv6
          ip_address: fd00:78::21
          netmask: 'ffff:ffff:ffff:ffff::'
          routes:
            - network: '::'
              netmask: '::'
              gateway: fd00:78::1
        - id: eth1-dhcp
          network_id: eth1-dhcp
          link: eth1
          type: ipv4_dhcp
      services:
        - type: dns
          address: 10.78.0.1
        - type: dns
          address: fd00:78::1
    ports:
      - address: "52:54:00:00:00:21"
        pxe_enabled: false
      - address: "52:54:00:00:01:21"
        pxe_enabled: true
  - name: c0
    driver: redfish
    boot_interface: redfish-virtual-media
    driver_info:
      redfish_address: https://10.78.0.1:7718
      redfish_system_id: /redfish/v1/Systems/lab.c0
      redfish_username: lab.c0
      redfish_password: secret
      redfish_verify_ca: "false"
    properties:
      cpu_arch: x86_64
      cpus: 2
      memory_mb: 8192
      capabilities: boot_mode:uefi,secure_boot:true
      root_device:
        wwn: "0x5000c50015ea71ad"
    network_data:
      links:
        - id: eth0
          type: phy
          ethernet_mac_address: "52:54:00:00:00:11"
        - id: eth1
          type: phy
          ethernet_mac_address: "52:54:00:00:01:11"
      networks:
        - id: eth0-ipv4
          network_id: eth0-ipv4
          link: eth0
          type: ipv4
          ip_address: 10.78.0.11
          netmask: 255.255.255.0
          routes:
            - network: 0.0.0.0
              netmask: 0.0.0.0
              gateway: 10.78.0.1
        - id: eth0-ipv6
          network_id: eth0-ipv6
          link: eth0
          type: ipv6
          ip_address: fd00:78::11
          netmask: 'ffff:ffff:ffff:ffff::'
          routes:
            - network: '::'
              netmask: '::'
              gateway: fd00:78::1
        - id: eth1-dhcp
          network_id: eth1-dhcp
          link: eth1
          type: ipv4_dhcp
      services:
        - type: dns
          address: 10.78.0.1
        - type: dns
          address: fd00:78::1
    ports:
      - address: "52:54:00:00:00:11"
        pxe_enabled: false
      - address: "52:54:00:00:01:11"
        pxe_enabled: true
