apiVersion: v2
name: oakum
description: Keeps leaking services alive and shows their owners the line that leaks
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [memory, leak, allocator, observability]
