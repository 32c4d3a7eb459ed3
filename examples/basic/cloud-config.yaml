#cloud-config
write_files:
  - path: /etc/systemd/system/www.service
    content: |
      [Service]
      DynamicUser=yes
      ExecStart=/usr/bin/python3 -m http.server 8000 --directory /srv/www
runcmd:
  - mkdir -p /srv/www
