# A TicketRequest is how a user who may write nothing reaches the webhook, which answers with a ticket. None is ever stored.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ticketrequests.stoke.dev
  labels:
    app.kubernetes.io/part-of: stoke
spec:
  group: stoke.dev
  scope: Cluster
  names: {kind: TicketRequest, listKind: TicketRequestList, plural: ticketrequests, singular: ticketrequest}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: TicketRequest is sent by the stoke command to get a ticket for the gateways' API. It is never stored.
          type: object
          # Every user may create this kind, so it must be refused even while the webhook is not registered.
          x-kubernetes-validations:
            - rule: "false"
              message: a TicketRequest is never stored, and Stoke's webhook did not answer it
          properties:
            spec:
              description: Spec says which ticket is wanted.
              type: object
              properties:
                namespace:
                  description: Namespace is the one namespace that the ticket is for.
                  type: string
                scope:
                  description: Scope is what the ticket is for. The scope logs takes the right to read pods' logs.
                  type: string
                challenge:
                  description: Challenge is the hash of a secret, without which the ticket is of no use.
                  type: string
