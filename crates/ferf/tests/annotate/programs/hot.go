package main

import "os"

func stir(state, divisor int) int {
	return (state + 12345) / divisor % (divisor + state%divisor)
}

func main() {
	state, divisor := 1, 6+len(os.Args)
	for round := 0; round < 10000000; round++ {
		state = stir(stir(state, divisor), divisor) // HOT
	}
	os.Exit(state / 1000)
}
