# kubectl -n virtspace create secret generic nas --from-file=ssh-privatekey=KEY --from-file=known_hosts
apiVersion: virtspace.dev/v1alpha1
kind: Host
metadata:
  name: nas
  labels: {disk: ssd}
spec:
  uri: qemu+ssh://virt@nas.example/system
  credentialsSecretRef: {name: nas}
  limits: {cpus: 32} # more than it has: guests share them
  jump: nas.example
