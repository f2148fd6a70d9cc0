package storage

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// checkpointLifetime is how long a checkpoint that is not written again is kept. Nothing else removes that of a deleted trigger.
const checkpointLifetime = 90 * 24 * time.Hour

var checkpointName = regexp.MustCompile(`^[-_a-z0-9]{1,128}$`)

// LoadCheckpoint returns what SaveCheckpoint was last given, or nothing.
func (c *Calls) LoadCheckpoint(ctx context.Context, name string) ([]byte, error) {
	if !checkpointName.MatchString(name) {
		return nil, ErrBadName
	}
	message, err := c.last(ctx, c.name.checkpoint(name))
	if errors.Is(err, callapi.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return message.Data, nil
}

// SaveCheckpoint keeps a consumer's record of what a watch has delivered. It counts toward call-bytes.
func (c *Calls) SaveCheckpoint(ctx context.Context, name string, data []byte) error {
	if !checkpointName.MatchString(name) {
		return ErrBadName
	}
	_, err := c.publish(ctx, "", &nats.Msg{Subject: c.name.checkpoint(name), Data: data}, jetstream.WithMsgTTL(checkpointLifetime))
	return err
}
