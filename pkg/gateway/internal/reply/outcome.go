package reply

// Outcome is how a reply started.
type Outcome struct {
	// Status is 0 if the client left before there was one.
	Status int

	// Failure is the code of a gateway's refusal. It is empty if the reply is the function's own.
	Failure string
}
