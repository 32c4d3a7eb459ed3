apiVersion: v2
name: virtspace
description: libvirt VMs as Kubernetes resources, or a link to a cluster that has them
version: 0.1.0
kubeVersion: ">=1.29.0-0"
