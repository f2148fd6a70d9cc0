binaryData:
  "0": YQ==
  "1": Yg==
immutable: true
metadata:
  labels:
    stoke.dev/function: hello
    stoke.dev/revision: hello-4137413798
    stoke.dev/role: code
  name: hello-4137413798
  namespace: team
  ownerReferences:
  - apiVersion: stoke.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Function
    name: hello
    uid: hello-uid
