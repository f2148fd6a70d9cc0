package source

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"sort"
	"strings"
)

const (
	// metadataPrefix begins the metadata of Stoke's commits, and has the version of their format. It is followed by the topic's ID, a
	// colon, and in base64 the lengths, as varints, of the runs of open and of finished offsets that follow the committed one.
	metadataPrefix = "stoke1:"

	// maxRunBytes keeps the metadata within Kafka's default limit of 4096 bytes.
	maxRunBytes = 2400
)

// progress says which offsets of a partition are finished. Keys finish out of order, whereas Kafka keeps one offset. So the lowest
// open offset is committed, and the commit's metadata tells the next consumer which later ones to skip.
type progress struct {
	// open has the offsets below end that are not finished, in order. None from end on is.
	open []span
	end  int64

	// next is the lowest offset that has not been read.
	next int64

	changes, committedChanges int64
}

// span has the offsets from from up to, but not including, to.
type span struct{ from, to int64 }

func newProgress(offset int64) *progress { return &progress{end: offset, next: offset} }

// receive takes each offset that is read, in order, and reports whether it is open.
func (p *progress) receive(offset int64) bool {
	// Compaction and retention leave gaps.
	p.remove(span{p.next, offset})
	p.next = offset + 1
	if offset < p.end {
		i := p.firstEndingAfter(offset)
		return i < len(p.open) && p.open[i].from <= offset
	}
	if last := len(p.open) - 1; last >= 0 && p.open[last].to == offset {
		p.open[last].to++
	} else {
		p.open = append(p.open, span{offset, offset + 1})
	}
	p.end = offset + 1
	return true
}

func (p *progress) finish(offset int64) { p.remove(span{offset, offset + 1}) }

func (p *progress) remove(gone span) {
	if gone.from >= gone.to {
		return
	}
	p.changes++
	first := p.firstEndingAfter(gone.from)
	last, kept := first, make([]span, 0, 2)
	for ; last < len(p.open) && p.open[last].from < gone.to; last++ {
		for _, rest := range [...]span{{p.open[last].from, gone.from}, {gone.to, p.open[last].to}} {
			if rest.from < rest.to {
				kept = append(kept, rest)
			}
		}
	}
	p.open = slices.Replace(p.open, first, last, kept...)
}

func (p *progress) firstEndingAfter(offset int64) int {
	return sort.Search(len(p.open), func(i int) bool { return p.open[i].to > offset })
}

// lag takes the offset at which the partition ends.
func (p *progress) lag(end int64) int64 {
	lag := max(end-p.end, 0)
	for _, s := range p.open {
		lag += s.to - s.from
	}
	return lag
}

// encode returns what is committed. Finished offsets that do not fit in the metadata are left out, and would be delivered again.
func (p *progress) encode(topicID string) (offset int64, metadata string) {
	var runs []byte
	for i := 0; i < len(p.open) && len(runs) < maxRunBytes; i++ {
		following := p.end
		if i+1 < len(p.open) {
			following = p.open[i+1].from
		}
		runs = binary.AppendVarint(binary.AppendVarint(runs, p.open[i].to-p.open[i].from), following-p.open[i].to)
	}
	if offset = p.end; len(p.open) > 0 {
		offset = p.open[0].from
	}
	return offset, metadataPrefix + topicID + ":" + base64.RawStdEncoding.EncodeToString(runs)
}

// decodeProgress returns nil if nothing is committed, or if the commit is for an earlier topic of the same name. Another client's
// commit is only an offset.
func decodeProgress(offset int64, metadata, topicID string) *progress {
	rest, isOurs := strings.CutPrefix(metadata, metadataPrefix)
	id, encoded, _ := strings.Cut(rest, ":")
	if offset < 0 || isOurs && id != topicID {
		return nil
	}
	p := newProgress(offset)
	runs, err := base64.RawStdEncoding.DecodeString(encoded)
	for reader := bytes.NewReader(runs); isOurs && err == nil && reader.Len() > 0; {
		open, errOpen := binary.ReadVarint(reader)
		finished, errFinished := binary.ReadVarint(reader)
		if errOpen != nil || errFinished != nil || open <= 0 || finished < 0 || max(open, finished) > math.MaxInt64/4 || p.end > math.MaxInt64/4 {
			return newProgress(offset)
		}
		p.open, p.end = append(p.open, span{p.end, p.end + open}), p.end+open+finished
	}
	return p
}
