package storage

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// UnusedCodeLifetime is how long code is kept after the last revision that named it has gone.
	UnusedCodeLifetime = 24 * time.Hour

	// abandonedUploadAge is far longer than any upload takes.
	abandonedUploadAge = time.Hour
)

// CodeOwners lists the namespaces that have code. With an error, it returns those that it could read.
func (s *Store) CodeOwners(ctx context.Context) (owners []Owner, err error) {
	err = s.eachOwner(ctx, streamPrefix+codeBucketPrefix, func(owner Owner, _ *jetstream.StreamInfo) { owners = append(owners, owner) })
	return owners, err
}

// DeleteCode removes all of a namespace's code.
func (s *Store) DeleteCode(ctx context.Context, namespace Namespace) error {
	js, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return js.DeleteObjectStore(ctx, codeBucketPrefix+namespace.UID)
}

// SweepCode marks the objects that are not in use, and removes those that have had the mark for UnusedCodeLifetime.
// It also brings the bucket in line with config-store, and with Stoke's keys if those have been replaced.
func (s *Store) SweepCode(ctx context.Context, namespace Namespace, isInUse func(name string) bool, now time.Time) error {
	b, err := s.openBucket(ctx, namespace)
	if err != nil {
		return err
	}
	objects, err := b.objects.List(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoObjectsFound) {
		return err
	}
	var errs []error
	for _, info := range objects {
		switch isMarked := info.Description == unusedMark; {
		case isInUse(info.Name) && isMarked:
			errs = append(errs, b.objects.UpdateMeta(ctx, info.Name, jetstream.ObjectMeta{Name: info.Name}))
		case isInUse(info.Name):
		case !isMarked:
			errs = append(errs, b.objects.UpdateMeta(ctx, info.Name, jetstream.ObjectMeta{Name: info.Name, Description: unusedMark}))
		case now.Sub(info.ModTime) > UnusedCodeLifetime:
			errs = append(errs, b.removeIfStillUnused(ctx, info.Name))
		}
	}
	errs = append(errs, b.removeAbandonedChunks(ctx, objects, now))
	if config := b.stream.CachedInfo().Config; config.Replicas != int(s.options.Settings().Replicas) || !s.isOurs(config.Metadata) {
		_, err := s.configureBucket(ctx, namespace)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// removeIfStillUnused spares an object that a deploy has asked to keep since the bucket was listed.
func (b *bucket) removeIfStillUnused(ctx context.Context, name string) error {
	info, err := b.objects.GetInfo(ctx, name)
	if err != nil || info.Description != unusedMark {
		return err
	}
	return b.remove(ctx, info)
}

// removeAbandonedChunks removes the chunks of an upload that never finished, as when its gateway died.
func (b *bucket) removeAbandonedChunks(ctx context.Context, objects []*jetstream.ObjectInfo, now time.Time) error {
	stream, err := b.stream.Info(ctx, jetstream.WithSubjectFilter(b.chunkSubject("*")))
	if err != nil {
		return err
	}
	for _, info := range objects {
		delete(stream.State.Subjects, b.chunkSubject(info.NUID))
	}
	for subject := range stream.State.Subjects {
		last, err := b.stream.GetLastMsgForSubject(ctx, subject)
		if err == nil && now.Sub(last.Time) > abandonedUploadAge {
			err = b.stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
