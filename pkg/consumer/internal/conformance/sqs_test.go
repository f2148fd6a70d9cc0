//go:build unix

package conformance

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/google/uuid"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// TestSQS runs against moto, which imitates SQS. It has a FIFO queue for the suite, since only that has keys. It is not parallel,
// because moto stops answering in time when other servers take the CPU.
func TestSQS(t *testing.T) {
	cert, port := newCertificate(t), freePort()
	launch(t, nil, program(t, "moto_server"), "--host", "127.0.0.1", "--port", fmt.Sprint(port), "--ssl-cert", cert.certFile, "--ssl-key", cert.keyFile)
	endpoint := "https://" + addressOf(port)
	client := sqs.New(sqs.Options{
		Region: "eu-west-1", BaseEndpoint: &endpoint, Credentials: awscredentials.NewStaticCredentialsProvider(username, password, ""),
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: cert.client}}, Retryer: aws.NopRetryer{},
	})
	await(t, "the server", func() error {
		_, err := client.ListQueues(t.Context(), &sqs.ListQueuesInput{})
		return err
	})
	urlOf := func(queue string) *string { return new(endpoint + "/123456789012/" + queue) }

	conform(t, &broker{
		secret: cert.secret(), suffix: ".fifo", takesOnlyText: true, takesAnyPassword: true, isSlow: true, reordersLapsed: true,
		source: func(queue string) v1.EventSource {
			return v1.EventSource{SQS: &v1.SQSSource{QueueURL: *urlOf(queue), Region: "eu-west-1"}}
		},
		create: func(t *testing.T, queue string) {
			input := &sqs.CreateQueueInput{QueueName: &queue}
			if strings.HasSuffix(queue, ".fifo") {
				input.Attributes = map[string]string{"FifoQueue": "true"}
			}
			testutil.Must(client.CreateQueue(t.Context(), input))
		},
		remove: func(t *testing.T, queue string) {
			testutil.Must(client.DeleteQueue(t.Context(), &sqs.DeleteQueueInput{QueueUrl: urlOf(queue)}))
		},
		publish: func(t *testing.T, queue string, messages ...message) {
			for batch := range slices.Chunk(messages, 10) {
				input := &sqs.SendMessageBatchInput{QueueUrl: urlOf(queue)}
				for i, m := range batch {
					entry := sqstypes.SendMessageBatchRequestEntry{Id: new(fmt.Sprint(i)), MessageBody: &m.body, MessageAttributes: map[string]sqstypes.MessageAttributeValue{}}
					if m.key != "" {
						entry.MessageGroupId, entry.MessageDeduplicationId = &m.key, new(uuid.NewString())
					}
					for name, value := range m.headers {
						entry.MessageAttributes[name] = sqstypes.MessageAttributeValue{DataType: new("String"), StringValue: &value}
					}
					input.Entries = append(input.Entries, entry)
				}
				testutil.Check(t, "The failures", 0, len(testutil.Must(client.SendMessageBatch(t.Context(), input)).Failed))
			}
		},
	}, map[string]func(*testing.T, *broker){
		"StandardQueue": func(t *testing.T, b *broker) {
			tr, f := b.triggerOn(t, "standard"), newFunction(t, nil)
			c := tr.start(f).awaitReason(v1.ReasonTopicMissing)
			b.create(t, tr.topic)
			f.awaitAll(t, tr.send(message{body: "a"}, message{body: "b"}))
			c.awaitDone()
		},
	})
}
