package activity

import (
	"context"
	"crypto/rand"
	"errors"
	"time"
)

const (
	// publishTime is how long Redis has to take one report and the events that go with it.
	publishTime = Interval * 2 / 3

	// A node posts so many events to a call, which keeps Redis busy for about a millisecond, and at most
	// callsPerStream calls in an Interval.
	eventsPerCall  = 250
	callsPerStream = 10
)

// A Publisher posts what its [Recorder] has seen on one board, at each [Interval].
type Publisher struct {
	*Recorder
	board *Board
	node  func() Node
	id    string // of its report

	history history

	stop context.CancelFunc
	done chan struct{}
}

// NewPublisher starts to publish. node describes the server as it is at the time. failed is told of each
// report that Redis did not take whole. The caller ends it with [Publisher.Stop] or [Publisher.Withdraw].
func NewPublisher(board *Board, node func() Node, failed func(error)) *Publisher {
	ctx, stop := context.WithCancel(context.Background())
	p := &Publisher{
		Recorder: &Recorder{newConfig: make(chan struct{}, 1)},
		board:    board,
		node:     node,
		id:       rand.Text(),
		stop:     stop,
		done:     make(chan struct{}),
	}
	go p.run(ctx, failed)
	return p
}

func (p *Publisher) run(ctx context.Context, failed func(error)) {
	defer close(p.done)
	ticks := time.NewTicker(Interval)
	defer ticks.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-p.newConfig:
			err = p.postCurrencies(ctx)
		case <-ticks.C:
			err = p.publish(ctx, p.node())
		}
		if err != nil && ctx.Err() == nil {
			failed(err)
		}
	}
}

func (p *Publisher) publish(ctx context.Context, node Node) error {
	ctx, cancel := context.WithTimeout(ctx, publishTime)
	defer cancel()
	ended, lostEvents := p.endInterval()
	p.history.add(ended)

	errEvents := p.postEvents(ctx)
	node.LostEvents = lostEvents
	if errEvents != nil {
		node.EventsProblem = errEvents.Error()
	}
	errReport := p.board.postReport(ctx, p.id, p.history.report(node))
	return errors.Join(errEvents, errReport, p.postCurrencies(ctx))
}

func (p *Publisher) postEvents(ctx context.Context) error {
	for _, stream := range Streams {
		for range callsPerStream {
			events := p.waitingEvents(stream, eventsPerCall)
			if len(events) == 0 {
				break
			}
			err := p.board.Post(ctx, events...)
			if err != nil {
				return err
			}
			p.dropEvents(stream, len(events))
		}
	}
	return nil
}

// Stop posts the events that are waiting, and a last report that says that the node has stopped.
func (p *Publisher) Stop(ctx context.Context) error {
	err := p.halt(ctx)
	if err != nil {
		return err
	}
	node := p.node()
	node.Stopped = true
	return p.publish(ctx, node)
}

// Withdraw posts the events that are waiting and takes the report off the board, for a node that goes on
// without this Redis.
func (p *Publisher) Withdraw(ctx context.Context) error {
	err := p.halt(ctx)
	if err != nil {
		return err
	}
	return errors.Join(p.postEvents(ctx), p.board.removeReport(ctx, p.id))
}

// halt ends the regular reports. One that is waiting for a stalled Redis may outlast ctx.
func (p *Publisher) halt(ctx context.Context) error {
	p.stop()
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
