# A server, and two clients that are ready once they can reach it by name.
#
#   virtspace up
#   virtspace exec client-0 -- curl -s http://server:8000/
#   virtspace down
name: basic

defaults:
  image: debian-12
  cpus: 1
  memory: 1GiB

workspaces:
  server:
    user_data: ./cloud-config.yaml # at the first boot
    agent:
      env: {GREETING: Hello from virtspace}
      startup_script: | # at every boot
        echo "$GREETING" >/srv/www/index.html
        systemctl start www
      ready:
        - http: http://localhost:8000/

  client:
    count: 2
    depends_on: [server]
    agent:
      ready:
        - tcp: server:8000
