apiVersion: stoke.dev/v1
kind: Function
metadata:
  name: report
spec:
  environment: node
  source:
    inline:
      index.js: |
        export default (req, res) => {
          console.log(`Run ${req.headers["ce-id"]} was due at ${req.headers["ce-time"]}`);
          res.end();
        };
  timeout: 10m
  scaling:
    initialPods: 0
---
apiVersion: stoke.dev/v1
kind: TimeTrigger
metadata:
  name: nightly
spec:
  target: {name: report}
  schedule: "30 2 * * *"
  timeZone: Europe/Berlin
