state: []
