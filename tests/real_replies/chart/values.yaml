greeting: hi
