// Package conformance holds every broker's source to the same tests, against a server on loopback that asks for TLS and a password.
// It has only tests. Those that need a program from hack/test.sh are skipped without it.
package conformance
