// Package podlog reads what a function's container has written, through the API server. It gives each line a time that no
// other line of the pod has, so the controller and the command line can each resume where the other stopped.
package podlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// MaxLineBytes is how much of a line is kept.
	MaxLineBytes = 256 << 10

	// MaxAwaitedBytes is how much of a line is read in search of its end. A program may never write a newline.
	MaxAwaitedBytes = 16 << 20

	// NoticePrefix begins the text that Stoke adds to a log.
	NoticePrefix = "[stoke] "

	// maxStampBytes has room for a time with nanoseconds and a zone, and the space after it.
	maxStampBytes = len(time.RFC3339Nano) + 1
)

// Line is one line of a pod's log.
type Line struct {
	// Time is when the container runtime read the line, or else a nanosecond after the pod's previous line.
	Time time.Time `json:"time"`

	// Text is valid UTF-8 with no newline. It may have other control characters.
	Text string `json:"text"`

	// Omitted is the number of bytes that were cut from the line's end. Text says so too, and only Text is stored.
	Omitted int `json:"-"`
}

// Notice returns a line in which Stoke says something about the log.
func Notice(at time.Time, text string) Line { return Line{Time: at, Text: NoticePrefix + text} }

type kubeletError string

func (e kubeletError) Error() string { return "the kubelet said: " + string(e) }

// IsFromKubelet reports whether an error is a failure after the kubelet had begun its reply, which it reports as text at the
// end of the log. The usual cause is that the container has just been removed.
func IsFromKubelet(err error) bool {
	_, ok := errors.AsType[kubeletError](err)
	return ok
}

// scan calls use for each line of a log that has timestamps.
//
// Timestamps alone do not identify lines. CRI-O gives one time to all the lines of a write, and containerd stamps standard
// output and standard error separately, so they can reach the file out of order. scan therefore makes the times increase.
// The result depends only on the lines just before, so readers that start at different places agree.
func scan(log io.Reader, use func(Line) error) error {
	reader := bufio.NewReader(log)
	var previous time.Time
	for {
		start, omitted, err := readLine(reader)
		isLast := errors.Is(err, io.EOF)
		if err != nil && !isLast {
			return err
		}
		stamp, text, _ := bytes.Cut(start, []byte(" "))
		if at, notStamped := time.Parse(time.RFC3339Nano, string(stamp)); notStamped == nil {
			if !at.After(previous) {
				at = previous.Add(time.Nanosecond)
			}
			previous = at
			if err := use(makeLine(at, text, omitted)); err != nil {
				return err
			}
		} else if isLast && len(start) > 0 {
			return kubeletError(start[:min(len(start), 200)])
		}
		if isLast {
			return nil
		}
	}
}

// readLine returns the start of a line without its ending, and the number of bytes that it left out.
func readLine(reader *bufio.Reader) (start []byte, omitted int, _ error) {
	for {
		piece, err := reader.ReadSlice('\n')
		piece = bytes.TrimSuffix(piece, []byte("\n"))
		kept := min(len(piece), maxStampBytes+MaxLineBytes-len(start))
		start, omitted = append(start, piece[:kept]...), omitted+len(piece)-kept
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSuffix(start, []byte("\r")), omitted, err
		}
		if omitted >= MaxAwaitedBytes {
			return start, omitted, nil
		}
	}
}

func makeLine(at time.Time, raw []byte, omitted int) Line {
	text := strings.ToValidUTF8(string(raw), string(utf8.RuneError))
	if len(text) <= MaxLineBytes && omitted == 0 {
		return Line{Time: at.UTC(), Text: text}
	}
	kept := strings.ToValidUTF8(text[:min(len(text), MaxLineBytes)], "")
	omitted += len(text) - len(kept)
	return Line{Time: at.UTC(), Text: fmt.Sprintf("%s %sThe line is cut here, at %d KiB.", kept, NoticePrefix, MaxLineBytes>>10), Omitted: omitted}
}
