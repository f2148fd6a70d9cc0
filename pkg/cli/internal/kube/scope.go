package kube

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w@+:,./-][\w@+:,./=-]*$`)

// Scope holds the flags with which the user chose a cluster and a namespace. A field is empty if its flag was not given.
type Scope struct{ Namespace, Context, Kubeconfig string }

// In returns the scope of another namespace, or with "" that of the whole cluster.
func (s Scope) In(namespace string) Scope {
	s.Namespace = namespace
	return s
}

// Command formats a command for a message to suggest, between double quotes. It adds the scope's flags, so that the command
// acts on the same cluster and namespace when it is pasted into a shell.
func (s Scope) Command(command string, args ...string) string {
	words := append([]string{command}, args...)
	for _, flag := range [][]string{{"--namespace", s.Namespace}, {"--context", s.Context}, {"--kubeconfig", s.Kubeconfig}} {
		if flag[1] != "" {
			words = append(words, flag...)
		}
	}
	for i, word := range words {
		if i > 0 && !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return `"` + strings.Join(words, " ") + `"`
}

// ListSystemPods returns the command that shows whether Stoke runs.
func (s Scope) ListSystemPods() string { return s.In(SystemNamespace).Command("kubectl get pods") }

// ListEverywhere returns the command that finds a function in any namespace.
func (s Scope) ListEverywhere() string { return s.In("").Command("stoke list --all-namespaces") }
