# The names that Stoke gives to these Functions' revisions and versions. Add entries, but do not edit them.
#
# A revision's name is a hash of the spec. If one changes, an upgrade adds a revision to every such Function, and loads its
# code again. The usual cause is a new field that has a default, or that lacks omitempty or omitzero.
#
# A version's digest also covers the pod's template, with a fixed agent image. If one changes, an upgrade replaces the pods of
# every such Function. Change a digest only together with a deliberate change to functions' pods.
- name: pool with source.inline
  revision: hello-3726c50726
  version: '444dba6cfb0400c6'
  spec:
    executor: pool
    environment: node
    source: {inline: {index.js: a, lib/b.js: b}}
- name: pool with source.configMap
  revision: hello-51fefc7468
  version: 'ad31f0b4888bd00f'
  spec:
    executor: pool
    environment: node
    source: {configMap: {name: code}}
- name: pool with source.stored
  revision: hello-e8c01e211b
  version: 'eb2b0ab7bf9c4321'
  spec:
    executor: pool
    environment: node
    source: {stored: {digest: 'sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'}}
- name: pool with source.archive
  revision: hello-255ed5d9a6
  version: 'e54ec3866b406bd1'
  spec:
    executor: pool
    environment: node
    source: {archive: {url: 'https://example.com/code.zip', sha256: '0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef', secretRef: {name: access}}}
- name: pool with source.image
  revision: hello-036fed58ab
  version: 'f626fea22aa13ab8'
  spec:
    executor: pool
    environment: node
    source: {image: {reference: 'example.com/code@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef', subPath: app}}
- name: deployment with source.inline
  revision: hello-799b7b36cd
  version: '2f598011753be52e'
  spec:
    executor: deployment
    environment: node
    source: {inline: {index.js: a, lib/b.js: b}}
- name: deployment with source.configMap
  revision: hello-797ae55408
  version: '1faeb696b43ad3cf'
  spec:
    executor: deployment
    environment: node
    source: {configMap: {name: code}}
- name: deployment with source.stored
  revision: hello-1e133c41a5
  version: '8496c59c8057d182'
  spec:
    executor: deployment
    environment: node
    source: {stored: {digest: 'sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'}}
- name: deployment with source.archive
  revision: hello-5703090d98
  version: '1dbcda826e3b7398'
  spec:
    executor: deployment
    environment: node
    source: {archive: {url: 'https://example.com/code.zip', sha256: '0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef', secretRef: {name: access}}}
- name: deployment with source.image
  revision: hello-ccfe6ffbaa
  version: '0e3149a4710812ff'
  spec:
    executor: deployment
    environment: node
    source: {image: {reference: 'example.com/code@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef', subPath: app}}
- name: container
  revision: hello-29cfe21878
  version: '7f927e0d106acc22'
  spec:
    executor: container
    image: example.com/app:1
- name: pool with settings
  revision: hello-377c2967af
  version: '52d991d6b95f4940'
  spec:
    environment: node
    source: {inline: {index.js: a, lib/b.js: b}}
    handler: 'index.js:run'
    env: [{name: A, value: a}, {name: B, valueFrom: {secretKeyRef: {name: db, key: key}}}]
    envFrom: [{configMapRef: {name: flags}}]
    secrets: [{name: db}]
    configMaps: [{name: flags}]
    timeout: 5m
    scaling: {minPods: 1, maxPods: 3}
- name: pool with a start command
  revision: hello-4a341435c4
  version: '8755ac414e88139c'
  spec:
    environment: node
    source: {stored: {digest: 'sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'}}
    start: [node, server.js]
    workingDir: api
- name: deployment with settings
  revision: hello-c8f431fefe
  version: '8c6038af149756b3'
  spec:
    executor: deployment
    environment: node
    source: {inline: {index.js: a, lib/b.js: b}}
    env: [{name: A, value: a}, {name: B, valueFrom: {secretKeyRef: {name: db, key: key}}}]
    envFrom: [{configMapRef: {name: flags}}]
    secrets: [{name: db}]
    configMaps: [{name: flags}]
    timeout: 5m
    scaling: {minPods: 1, maxPods: 3}
    resources: {limits: {cpu: 1, memory: 1Gi}}
    pod: {labels: {team: a}, nodeSelector: {zone: a}, serviceAccountName: app, volumes: [{name: tmp, emptyDir: {}}], volumeMounts: [{name: tmp, mountPath: /scratch}]}
- name: container with settings
  revision: hello-ce7fa24ab5
  version: '061bf95395482301'
  spec:
    executor: container
    image: example.com/app:1
    port: 3000
    command: [serve]
    args: [-v]
    protocol: h2c
    readinessProbe: {grpc: {port: 3000}}
    env: [{name: A, value: a}, {name: B, valueFrom: {secretKeyRef: {name: db, key: key}}}]
    envFrom: [{configMapRef: {name: flags}}]
    secrets: [{name: db}]
    configMaps: [{name: flags}]
    timeout: 5m
    scaling: {minPods: 1, maxPods: 3}
    resources: {limits: {cpu: 1, memory: 1Gi}}
    pod: {labels: {team: a}, nodeSelector: {zone: a}, serviceAccountName: app, volumes: [{name: tmp, emptyDir: {}}], volumeMounts: [{name: tmp, mountPath: /scratch}]}
