# The guest's two odd disks. The suite finds them by storage class.
apiVersion: v1
kind: PersistentVolume
metadata: {name: oakum-e2e-slow}
spec:
  storageClassName: oakum-e2e-slow
  capacity: {storage: 4Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /mnt/slow, type: Directory}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: oakum-e2e-small}
spec:
  storageClassName: oakum-e2e-small
  capacity: {storage: 96Mi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /mnt/small, type: Directory}
