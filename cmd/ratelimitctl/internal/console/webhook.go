package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/time/rate"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/activity"
)

const (
	// Up to twice postsAtOnce events of one stream are on their way at a time.
	postsAtOnce = 8
	postTime    = 10 * time.Second

	// An event whose post has failed is due again after retryAfter. While all posts fail, the pause between
	// rounds doubles from shortestPause to longestPause.
	retryAfter    = 2 * time.Second
	shortestPause = 500 * time.Millisecond
	longestPause  = 30 * time.Second
)

// posted are the types of events that a webhook gets.
var posted = []activity.EventType{activity.ThresholdReached, activity.BanStarted, activity.BanLifted}

// A Webhook posts thresholds and bans to a URL as Standard Webhooks, each until it gets a 2xx. Redis remembers
// which are done, so none is lost with this process, and one may come twice.
type Webhook struct {
	url    string
	signer *standardwebhooks.Webhook
	client http.Client

	log      *slog.Logger
	warnings rate.Sometimes
}

// NewWebhook checks the URL and the secret.
func NewWebhook(address, secret string, log *slog.Logger) (*Webhook, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("the webhook's URL must start with https:// or http:// and a host")
	}
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil || secret == "" {
		return nil, errors.New(
			`the webhook's secret must be whsec_ and base64, as in "whsec_$(openssl rand -base64 32)"`,
		)
	}
	return &Webhook{
		url:    address,
		signer: signer,
		client: http.Client{
			Timeout:       postTime,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		log:      log,
		warnings: rate.Sometimes{Interval: time.Minute},
	}, nil
}

// Run posts events until ctx ends. A URL that Redis does not know yet gets those from now on.
func (w *Webhook) Run(ctx context.Context, deployment *quota.Deployment) {
	var wg sync.WaitGroup
	for _, stream := range activity.Streams {
		f := &feed{Webhook: w, deployment: deployment, subscription: activity.Subscription{
			Stream:     stream,
			Name:       "webhook-" + limiter.Digest(w.url),
			Since:      time.Now(),
			RetryAfter: retryAfter,
		}}
		wg.Go(func() { f.run(ctx) })
	}
	wg.Wait()
}

// A feed takes one stream of each Redis to the webhook.
type feed struct {
	*Webhook
	deployment   *quota.Deployment
	subscription activity.Subscription

	done, failed atomic.Int64 // in the present round
}

func (f *feed) run(ctx context.Context) {
	pause := shortestPause
	for ctx.Err() == nil {
		f.round(ctx)
		done := f.done.Swap(0)
		failed := f.failed.Swap(0)
		if done > 0 {
			pause = shortestPause
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		if failed > 0 {
			pause = min(2*pause, longestPause)
		}
	}
}

func (f *feed) round(ctx context.Context) {
	connections, err := f.deployment.Connections(ctx)
	if err != nil {
		f.warn(ctx, err)
	}
	for _, c := range connections {
		entries, err := f.subscription.Claim(ctx, c.Board, postsAtOnce)
		if err != nil {
			f.warn(ctx, err)
		}
		var wg sync.WaitGroup
		for _, entry := range entries {
			wg.Go(func() { f.deliver(ctx, c.Board, entry) })
		}
		wg.Wait()
	}
}

func (f *feed) deliver(ctx context.Context, board *activity.Board, entry activity.Entry) {
	var err error
	if slices.Contains(posted, entry.Type) {
		err = f.completeAndPost(ctx, entry.Event)
	}
	if err == nil {
		err = f.subscription.Acknowledge(ctx, board, entry)
	}
	if err != nil {
		f.failed.Add(1)
		f.warn(ctx, err)
		return
	}
	f.done.Add(1)
}

func (f *feed) completeAndPost(ctx context.Context, e activity.Event) error {
	events := []activity.Event{e}
	err := f.deployment.Complete(ctx, events)
	if err != nil {
		return err
	}
	return f.post(ctx, events[0])
}

func (w *Webhook) warn(ctx context.Context, err error) {
	if ctx.Err() == nil {
		w.warnings.Do(func() { w.log.Warn("the webhook's events are delayed, and will be tried again", "error", err) })
	}
}

// A payload is what Standard Webhooks recommends for a body.
type payload struct {
	Type      activity.EventType `json:"type"`
	Timestamp time.Time          `json:"timestamp"`
	Data      activity.Event     `json:"data"`
}

func (w *Webhook) post(ctx context.Context, e activity.Event) error {
	request, err := w.request(ctx, e)
	if err != nil {
		return err
	}
	response, err := w.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may hold a secret
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // so that the connection can be used again
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d", response.StatusCode)
	}
	return nil
}

func (w *Webhook) request(ctx context.Context, e activity.Event) (*http.Request, error) {
	body, err := json.Marshal(payload{Type: e.Type, Timestamp: e.Time, Data: e})
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := w.signer.Sign(e.ID, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, e.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, nil
}
