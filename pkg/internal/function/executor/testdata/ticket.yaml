data:
  ticket: ZXlKdVlXMWxjM0JoWTJVaU9pSjBaV0Z0SWl3aWJtRnRaWE53WVdObFZVbEVJam9pZEdWaGJTMTFhV1FpTENKbWRXNWpkR2x2YmxWSlJDSTZJbWhsYkd4dkxYVnBaQ0o5Ljl3Yjh5QTNYTkh0MHRVX2hoaWZ0NVNfV0Q4TlN2YzZ6dHd6WUQ3MjNYVVE=
immutable: true
metadata:
  labels:
    stoke.dev/function: hello
  name: hello-ticket-21d01bea
  namespace: team
