package activity

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/limiter/redisconn"
)

// formatVersion is part of every key:
//
//	PREFIX:activity1:{board}:reports      a hash of each server's [Report], as JSON
//	PREFIX:activity1:{board}:seen         a hash of when each came
//	PREFIX:activity1:{board}:events       a stream of [Event], as JSON
//	PREFIX:activity1:{board}:bans         another, for the bans that limits start
//	PREFIX:activity1:{board}:currencies   a hash of the limits' [Currencies]
const formatVersion = "activity1"

// All commands run in scripts, which is the only way that some proxies let TIME and streams through.
var (
	//go:embed lua/reports.lua
	reportsSource string
	reportsScript = redis.NewScript(reportsSource)

	//go:embed lua/events.lua
	eventsSource string
	eventsScript = redis.NewScript(eventsSource)

	//go:embed lua/currencies.lua
	currenciesSource string
	currenciesScript = redis.NewScript(currenciesSource)
)

// A Board is where the reports and events of one Redis are kept.
type Board struct {
	client *redisconn.Client
	prefix string
}

// NewBoard returns the board whose keys start with prefix.
func NewBoard(client *redisconn.Client, prefix string) *Board {
	return &Board{client: client, prefix: client.Options().KeyPrefix(prefix, formatVersion) + "{board}:"}
}

func (b *Board) onReports(ctx context.Context, args ...string) *redis.Cmd {
	return reportsScript.Run(ctx, b.client.Redis(), []string{b.prefix + "reports", b.prefix + "seen"}, args)
}

func (b *Board) onEvents(ctx context.Context, stream Stream, args ...string) *redis.Cmd {
	return eventsScript.Run(ctx, b.client.Redis(), []string{b.prefix + string(stream)}, args)
}

func (b *Board) onCurrencies(ctx context.Context, args ...string) *redis.Cmd {
	return currenciesScript.Run(ctx, b.client.Redis(), []string{b.prefix + "currencies"}, args)
}

// ErrForbidden is wrapped by the error of a call that the Redis user may not make.
var ErrForbidden = errors.New("the Redis user's ACL lacks what events need")

// explain says what an ACL lacks, if that is why Redis has refused a call about events.
func (b *Board) explain(err error, commands string) error {
	failure := b.client.Classify(err)
	if failure != nil && failure.Cause == redisconn.CauseAuth && !failure.Outage() {
		return fmt.Errorf("%w: add %s (%w)", ErrForbidden, commands, err)
	}
	return err
}

func (b *Board) postReport(ctx context.Context, id string, report Report) error {
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return b.onReports(ctx, "post", id, string(text)).Err()
}

func (b *Board) removeReport(ctx context.Context, id string) error {
	return b.onReports(ctx, "remove", id).Err()
}

// Overview reads the reports of all nodes.
func (b *Board) Overview(ctx context.Context) (*Overview, error) {
	reply, err := b.onReports(ctx, "read").StringSlice()
	if err != nil {
		return nil, err
	}
	o := &Overview{now: parseMillis(reply[0])}
	for pair := range slices.Chunk(reply[1:], 2) {
		report := Report{Seen: parseMillis(pair[0])}
		err = json.Unmarshal([]byte(pair[1]), &report)
		if err != nil {
			return nil, fmt.Errorf("a node's report is unreadable: %w", err)
		}
		o.add(report)
	}
	return o, nil
}

func parseMillis(text string) time.Time {
	millis, _ := strconv.ParseInt(text, 10, 64) // the script wrote a number
	return time.UnixMilli(millis).UTC()
}

// Post adds events to their streams.
func (b *Board) Post(ctx context.Context, events ...Event) error {
	byStream := map[Stream][]string{}
	for _, e := range events {
		text, err := json.Marshal(e)
		if err != nil {
			return err
		}
		byStream[e.stream()] = append(byStream[e.stream()], string(text))
	}
	for stream, texts := range byStream {
		err := b.onEvents(ctx, stream, append([]string{"post"}, texts...)...).Err()
		if err != nil {
			return b.explain(err, "+xadd")
		}
	}
	return nil
}

// An Entry is an event in a stream. An event whose posting was tried twice may have two.
type Entry struct {
	Event
	Position Position
}

// A Position is an entry's place in its stream, which starts with the time of its arrival.
type Position struct{ Millis, Sequence uint64 }

// ParsePosition reads what [Position.String] returns.
func ParsePosition(text string) (p Position, err error) {
	_, err = fmt.Sscanf(text+"\n", "%d-%d\n", &p.Millis, &p.Sequence)
	return p, err
}

func (p Position) String() string { return fmt.Sprintf("%d-%d", p.Millis, p.Sequence) }

// Compare orders positions, the earlier first.
func (p Position) Compare(other Position) int {
	return slices.Compare([]uint64{p.Millis, p.Sequence}, []uint64{other.Millis, other.Sequence})
}

// Latest returns a stream's last entries before a position, the latest first. The zero position is the end.
func (b *Board) Latest(ctx context.Context, stream Stream, before Position, count int) ([]Entry, error) {
	end := "+"
	if before != (Position{}) {
		end = "(" + before.String()
	}
	reply, err := b.onEvents(ctx, stream, "list", end, strconv.Itoa(count)).StringSlice()
	if err != nil {
		return nil, b.explain(err, "+xrevrange")
	}
	return parseEntries(reply)
}

func parseEntries(reply []string) (entries []Entry, err error) {
	for pair := range slices.Chunk(reply, 2) {
		var entry Entry
		entry.Position, err = ParsePosition(pair[0])
		if err == nil {
			err = json.Unmarshal([]byte(pair[1]), &entry.Event)
		}
		if err != nil {
			return nil, fmt.Errorf("the event at %s is unreadable: %w", pair[0], err)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
