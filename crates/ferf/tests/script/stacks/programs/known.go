// main > outer > middle (inlined) > leaf.
package main

var sink int

//go:noinline
func leaf(rounds int) {
	for i := 0; i < rounds; i++ {
		sink += i * i % 7
	}
}

func middle(rounds int) {
	leaf(rounds)
	sink++
}

//go:noinline
func outer(rounds int) {
	for i := 0; i < 30000; i++ {
		middle(rounds)
	}
}

func main() {
	outer(1000)
}
