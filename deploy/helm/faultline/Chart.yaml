apiVersion: v2
name: faultline
description: A flight recorder for GPU and NPU jobs
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
