package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	smithy "github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

const (
	// These are the limits of SQS.
	sqsBatchSize   = 10
	sqsWaitSeconds = 20

	// sqsLeases is how many of a trigger's leases make a visibility timeout, since each renewal is a request that is paid for.
	sqsLeases = 3

	// sqsRequestsAtOnce is how many deletions or renewals are sent side by side.
	sqsRequestsAtOnce = 16
)

type sqsSource struct {
	Config
	queueURL string
	client   *sqs.Client
	leases   leases[*string]
}

func openSQS(ctx context.Context, c Config) (Source, error) {
	spec := c.Spec.Source.SQS
	secure, err := c.tls(true)
	if err != nil {
		return nil, err
	}
	options := []func(*awsconfig.LoadOptions) error{
		awsconfig.WithRegion(spec.ResolvedRegion()),
		// The node's own role is not the tenant's to use.
		awsconfig.WithEC2IMDSClientEnableState(imds.ClientDisabled),
	}
	if username, password := c.login(); username != "" || password != "" {
		options = append(options, awsconfig.WithCredentialsProvider(awscredentials.NewStaticCredentialsProvider(username, password, c.Secret.Text(v1.SecretKeyToken))))
	}
	settings, err := awsconfig.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, err
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return nil, &problem.Error{Reason: v1.ReasonCredentialsRefused,
			Message: "there are no AWS credentials; give the service account a role, or name a Secret with username and password: " + err.Error()}
	}
	queue, err := url.Parse(spec.QueueURL)
	if err != nil {
		return nil, errBadURL
	}
	return &sqsSource{Config: c, queueURL: spec.QueueURL, client: sqs.NewFromConfig(settings, func(o *sqs.Options) {
		o.BaseEndpoint = new(cmp.Or(spec.Endpoint, queue.Scheme+"://"+queue.Host))
		o.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.TLSClientConfig = secure })
	})}, nil
}

func (s *sqsSource) visibilitySeconds() int32 { return int32(math.Ceil(sqsLeases * s.Lease.Seconds())) }

// Run implements Source.
func (s *sqsSource) Run(ctx context.Context, sink Sink) error {
	for {
		room, err := sink.Room(ctx)
		if err != nil {
			return err
		}
		// A poll that began while a group was in flight may not see the group's next messages, as in moto.
		waitSeconds := int32(sqsWaitSeconds)
		if isFIFO(s.queueURL) && s.leases.count() > 0 {
			waitSeconds = 1
		}
		// A connection that has silently died would otherwise be waited on for ever.
		polling, cancel := context.WithTimeout(ctx, sqsWaitSeconds*time.Second+s.Lease)
		received, err := s.client.ReceiveMessage(polling, &sqs.ReceiveMessageInput{
			QueueUrl: &s.queueURL, MaxNumberOfMessages: int32(min(room, sqsBatchSize)), WaitTimeSeconds: waitSeconds, VisibilityTimeout: s.visibilitySeconds(),
			MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []sqstypes.MessageSystemAttributeName{sqstypes.MessageSystemAttributeNameAll},
		})
		cancel()
		if err != nil {
			return explainSQS(err, s.queueURL)
		}
		var messages []*Message
		for _, each := range received.Messages {
			if m := s.messageOf(&each); s.leases.add(m.ID, each.ReceiptHandle) {
				messages = append(messages, m)
			}
		}
		sink.Put(messages)
	}
}

func (s *sqsSource) messageOf(received *sqstypes.Message) *Message {
	m := &Message{
		ID: aws.ToString(received.MessageId), Type: "dev.stoke.sqs.message", Topic: path.Base(s.queueURL), Position: received.Attributes["SequenceNumber"],
		Body: []byte(aws.ToString(received.Body)),
	}
	// In a standard queue, a group only names a tenant for fair queueing.
	if isFIFO(s.queueURL) {
		m.Key = received.Attributes["MessageGroupId"]
	}
	if sent, err := strconv.ParseInt(received.Attributes["SentTimestamp"], 10, 64); err == nil {
		m.Time = time.UnixMilli(sent)
	}
	for name, value := range received.MessageAttributes {
		m.Headers = append(m.Headers, Header{name, aws.ToString(value.StringValue) + string(value.BinaryValue)})
	}
	sortHeaders(m.Headers)
	return m
}

func isFIFO(queue string) bool { return strings.HasSuffix(queue, ".fifo") }

// inBatches ignores the failures of single entries. Such a message only comes again.
func (s *sqsSource) inBatches(handles []*string, send func(handles []*string) error) error {
	var requests errgroup.Group
	requests.SetLimit(sqsRequestsAtOnce)
	for batch := range slices.Chunk(handles, sqsBatchSize) {
		requests.Go(func() error { return send(batch) })
	}
	return explainSQS(requests.Wait(), s.queueURL)
}

// Ack implements Source.
func (s *sqsSource) Ack(ctx context.Context, messages []*Message) error {
	return s.inBatches(s.leases.remove(messages), func(handles []*string) error {
		input := &sqs.DeleteMessageBatchInput{QueueUrl: &s.queueURL}
		for i, handle := range handles {
			input.Entries = append(input.Entries, sqstypes.DeleteMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: handle})
		}
		_, err := s.client.DeleteMessageBatch(ctx, input)
		return err
	})
}

// Renew implements Source.
func (s *sqsSource) Renew(ctx context.Context) error {
	return s.hide(ctx, s.leases.renew(s.Lease), s.visibilitySeconds())
}

func (s *sqsSource) hide(ctx context.Context, handles []*string, seconds int32) error {
	return s.inBatches(handles, func(handles []*string) error {
		input := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &s.queueURL}
		for i, handle := range handles {
			input.Entries = append(input.Entries, sqstypes.ChangeMessageVisibilityBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: handle, VisibilityTimeout: seconds})
		}
		_, err := s.client.ChangeMessageVisibilityBatch(ctx, input)
		return err
	})
}

// Publish implements Source.
func (s *sqsSource) Publish(ctx context.Context, queue string, m *Message) error {
	if !utf8.Valid(m.Body) || len(m.Body) == 0 {
		return rejected(errors.New("SQS takes only a body of text that is not empty"))
	}
	input := &sqs.SendMessageInput{
		QueueUrl: new(strings.TrimSuffix(s.queueURL, path.Base(s.queueURL)) + queue), MessageBody: new(string(m.Body)),
		MessageAttributes: map[string]sqstypes.MessageAttributeValue{},
	}
	headers := m.headersWithKey()
	if isFIFO(queue) {
		input.MessageGroupId, input.MessageDeduplicationId, headers = new(cmp.Or(m.Key, rand.Text())), new(rand.Text()), m.Headers
	}
	for _, header := range headers {
		if !utf8.ValidString(header.Value) || strings.ContainsFunc(header.Value, unicode.IsControl) {
			input.MessageAttributes[header.Name] = sqstypes.MessageAttributeValue{DataType: new("Binary"), BinaryValue: []byte(header.Value)}
		} else if header.Value != "" {
			input.MessageAttributes[header.Name] = sqstypes.MessageAttributeValue{DataType: new("String"), StringValue: &header.Value}
		}
	}
	_, err := s.client.SendMessage(ctx, input)
	if hasSQSCode(err, "InvalidParameterValue", "InvalidMessageContents", "InvalidAttributeName", "InvalidAttributeValue") {
		return rejected(err)
	}
	return explainSQS(err, queue)
}

// Lag implements Source.
func (s *sqsSource) Lag(ctx context.Context) (lag int64, _ error) {
	names := []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameApproximateNumberOfMessages, sqstypes.QueueAttributeNameApproximateNumberOfMessagesNotVisible}
	queue, err := s.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &s.queueURL, AttributeNames: names})
	if err != nil {
		return 0, explainSQS(err, s.queueURL)
	}
	for _, name := range names {
		count, _ := strconv.ParseInt(queue.Attributes[string(name)], 10, 64) // A service that lacks the count adds nothing.
		lag += count
	}
	return lag, nil
}

// Close implements Source.
func (s *sqsSource) Close(ctx context.Context) {
	_ = s.hide(ctx, s.leases.renew(0), 0) // They become visible anyway when their leases lapse.
}

func hasSQSCode(err error, parts ...string) bool {
	failure, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(failure.ErrorCode(), part) })
}

// explainSQS keeps only the code of a refused signature, whose message quotes the request with its token.
func explainSQS(err error, queue string) error {
	switch failure, _ := errors.AsType[smithy.APIError](err); {
	case hasSQSCode(err, "QueueDoesNotExist", "NonExistentQueue"):
		return missing("queue", path.Base(queue))
	case hasSQSCode(err, "InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "UnrecognizedClient", "InvalidSecurity"):
		return refused(errors.New(failure.ErrorCode()))
	case hasSQSCode(err, "AccessDenied"):
		return denied(failure)
	default:
		return err
	}
}
