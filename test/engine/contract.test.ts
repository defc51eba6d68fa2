import { ledgerContract } from './contract/index.ts';
import { ledgerTest, sqliteFiles } from './support/ledger-test.ts';

ledgerContract(ledgerTest(sqliteFiles()));
