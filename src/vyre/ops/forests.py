from vyre.toolkit import join as join
