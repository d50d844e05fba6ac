package actors

import "context"

// The floor: a goroutine and a buffered channel, with no context, errors or supervision.
var channelLibrary = library{name: "channel", floor: true, spawn: spawnChannel, ring: channelRing}

const channelCapacity = 64

type channelCounter struct {
	mailbox chan bool // true asks for the count
	reply   chan int
}

func spawnChannel(context.Context) (localCounter, error) {
	c := &channelCounter{mailbox: make(chan bool, channelCapacity), reply: make(chan int, 1)}
	go func() {
		defer close(c.reply)
		count := 0
		for asked := range c.mailbox {
			count++
			if asked {
				c.reply <- count
			}
		}
	}()
	return c, nil
}

func (c *channelCounter) send(context.Context) error {
	c.mailbox <- false
	return nil
}

func (c *channelCounter) ask(context.Context) (int, error) {
	c.mailbox <- true
	return <-c.reply, nil
}

func (c *channelCounter) stop(context.Context) error {
	close(c.mailbox)
	<-c.reply
	return nil
}

func channelRing(_ context.Context, size int, hops chan<- int) (func(token) error, error) {
	ring := make([]chan token, size)
	for i := range ring {
		ring[i] = make(chan token, channelCapacity)
	}
	for i, mailbox := range ring {
		next := ring[(i+1)%size]
		go func() {
			for t := range mailbox {
				if t.left == 0 {
					hops <- t.hops
					continue
				}
				next <- token{t.left - 1, t.hops + 1}
			}
		}()
	}
	return func(t token) error { ring[0] <- t; return nil }, nil
}
