#cloud-config
packages: [postgresql]
write_files:
  - path: /etc/motd
    content: |
      Grüße
runcmd:
  - [touch, /run/done]
