apiVersion: stoke.dev/v1
kind: Environment
metadata:
  name: node
spec:
  runtime: node
---
apiVersion: stoke.dev/v1
kind: Function
metadata:
  name: price
spec:
  environment: node
  source:
    inline:
      index.js: export default (req, res) => res.end("3");
---
apiVersion: stoke.dev/v1
kind: Function
metadata:
  name: price-v2
spec:
  environment: node
  source:
    inline:
      index.js: export default (req, res) => res.end("3.00");
---
apiVersion: stoke.dev/v1
kind: HTTPTrigger
metadata:
  name: price
spec:
  path: /price
  targets:
    - name: price
---
apiVersion: stoke.dev/v1
kind: Canary
metadata:
  name: price-v2
spec:
  httpTrigger: price
  from:
    name: price
  to:
    name: price-v2
  step: 40
  interval: 2s
  minRequests: 10
