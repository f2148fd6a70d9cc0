// Package conventions has the tests that read the repository itself: its layout, and its manual.
package conventions
