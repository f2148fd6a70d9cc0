package storage

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/api/resource"
)

// The layout of code in JetStream is a persistent format, whose version is part of codeBucketPrefix. Each namespace has
// one object store, named after the namespace's UID. Package bundle defines the names of its objects.
const (
	codeBucketPrefix = "stoke-code-v1-"

	// streamPrefix begins the name of any object store's stream.
	streamPrefix = "OBJ_"

	// unusedMark is the description of an object that no revision has named since the object was last modified.
	unusedMark = "unused"

	// chunkBytes is half of the largest message that a NATS server takes by default. Each chunk costs a sync.
	chunkBytes = 512 << 10

	// slowestBytesPerSecond sets the deadline of a transfer, since the client does not notice that a server has died.
	slowestBytesPerSecond = 4 << 20
)

// These errors are permanent: a retry does not help.
var (
	ErrNotFound = errors.New("the store has no such object")
	ErrFull     = errors.New("the store is full")
	ErrQuota    = errors.New("the namespace has used up its share of the store")
)

// fullCodes are JetStream's errors for an account's limit, a cluster's and a server's.
var fullCodes = []jetstream.ErrorCode{10002, 10023, 10047}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// bucket is the code of one namespace.
type bucket struct {
	name    string
	objects jetstream.ObjectStore
	stream  jetstream.Stream
}

// PutCode stores an object, unless one of that name exists. It returns once the object is on disk. Concurrent calls see
// the same free space and could together exceed the quota, so a process should make one call at a time for each namespace.
func (s *Store) PutCode(ctx context.Context, namespace Namespace, name string, content *io.SectionReader) error {
	err := s.KeepCode(ctx, namespace, name)
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	b, err := s.openBucket(ctx, namespace)
	if errors.Is(err, ErrNotFound) {
		b, err = s.configureBucket(ctx, namespace)
	}
	if err == nil {
		err = b.put(ctx, name, content, s.options.Settings().CodeBytes)
	}
	if hasCode(err, fullCodes...) {
		return ErrFull
	}
	return err
}

// KeepCode removes an object's unused mark, so that a sweep does not delete it just before a new revision refers to it.
func (s *Store) KeepCode(ctx context.Context, namespace Namespace, name string) error {
	b, info, err := s.findCode(ctx, namespace, name)
	if err != nil || info.Description != unusedMark {
		return err
	}
	return b.objects.UpdateMeta(ctx, name, jetstream.ObjectMeta{Name: name})
}

// GetCode streams an object to use, and returns its digest. Reading fails at the end if the object is damaged.
func (s *Store) GetCode(ctx context.Context, namespace Namespace, name string, use func(io.Reader) error) (digest string, _ error) {
	b, info, err := s.findCode(ctx, namespace, name)
	if err != nil {
		return "", err
	}
	transfer, cancel := context.WithTimeout(ctx, timeToTransfer(int64(info.Size)))
	defer cancel()
	object, err := b.objects.Get(transfer, name)
	if err != nil {
		return "", err
	}
	defer object.Close()
	if err := use(object); errors.Is(err, jetstream.ErrDigestMismatch) {
		// Remove the damaged object, because a deploy uploads nothing while an object of that name exists.
		return "", errors.Join(ErrNotFound, b.remove(ctx, info))
	} else if err != nil {
		return "", err
	}
	sum, err := jetstream.DecodeObjectDigest(info.Digest)
	return "sha256:" + hex.EncodeToString(sum), err
}

func timeToTransfer(bytes int64) time.Duration {
	return requestTimeout + time.Duration(bytes/slowestBytesPerSecond)*time.Second
}

func (s *Store) findCode(ctx context.Context, namespace Namespace, name string) (*bucket, *jetstream.ObjectInfo, error) {
	b, err := s.openBucket(ctx, namespace)
	if err != nil {
		return nil, nil, err
	}
	info, err := b.objects.GetInfo(ctx, name)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, nil, ErrNotFound
	} else if err != nil {
		return nil, nil, err
	}
	// A write that failed half-way can leave the record of an object without all of its chunks.
	chunks := b.chunkSubject(info.NUID)
	stream, err := b.stream.Info(ctx, jetstream.WithSubjectFilter(chunks))
	if err == nil && stream.State.Subjects[chunks] != uint64(info.Chunks) {
		err = ErrNotFound
	}
	return b, info, err
}

func (s *Store) openBucket(ctx context.Context, namespace Namespace) (*bucket, error) {
	js, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	b := &bucket{name: codeBucketPrefix + namespace.UID}
	if b.stream, err = js.Stream(ctx, streamPrefix+b.name); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, err
	}
	b.objects, err = js.ObjectStore(ctx, b.name)
	return b, err
}

// configureBucket creates or updates a bucket. It sets no MaxBytes, because JetStream would reserve that much of
// the volume for each namespace.
func (s *Store) configureBucket(ctx context.Context, namespace Namespace) (*bucket, error) {
	js, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	name := codeBucketPrefix + namespace.UID
	// This is the stream that the library makes for an object store, but without AllowDirect. That option would let a
	// lagging replica answer that an object does not exist.
	if _, err := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:        streamPrefix + name,
		Subjects:    []string{"$O." + name + ".C.>", "$O." + name + ".M.>"},
		Discard:     jetstream.DiscardNew,
		AllowRollup: true,
		Replicas:    int(s.options.Settings().Replicas),
		Metadata:    s.metadataOf(namespace),
	}); err != nil {
		return nil, err
	}
	return s.openBucket(ctx, namespace)
}

func (b *bucket) put(ctx context.Context, name string, content *io.SectionReader, limit int64) error {
	if err := b.checkRoom(ctx, content.Size(), limit); err != nil {
		return err
	}
	transfer, cancel := context.WithTimeout(ctx, timeToTransfer(content.Size()))
	defer cancel()
	meta := jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(chunkBytes, content.Size()))}}
	_, err := b.objects.Put(transfer, meta, io.NewSectionReader(content, 0, content.Size()))
	return err
}

func (b *bucket) checkRoom(ctx context.Context, bytes, limit int64) error {
	stream, err := b.stream.Info(ctx)
	if err == nil && int64(stream.State.Bytes)+bytes > limit {
		return fmt.Errorf("%w, which code-bytes of config-store sets to %s", ErrQuota, resource.NewQuantity(limit, resource.BinarySI))
	}
	return err
}

// remove purges an object's messages. The library's Delete would leave a marker for ever, and fail in a full store.
func (b *bucket) remove(ctx context.Context, info *jetstream.ObjectInfo) error {
	record := fmt.Sprintf("$O.%s.M.%s", b.name, base64.URLEncoding.EncodeToString([]byte(info.Name)))
	if err := b.stream.Purge(ctx, jetstream.WithPurgeSubject(record)); err != nil {
		return err
	}
	return b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.chunkSubject(info.NUID)))
}

func (b *bucket) chunkSubject(id string) string { return fmt.Sprintf("$O.%s.C.%s", b.name, id) }
