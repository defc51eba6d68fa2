import { describe } from 'vitest';
import { connectorSuite } from '../../connectors/databases/suite/suite.ts';
import { mssqlSystem } from '../../connectors/databases/systems/mssql.ts';

// No SQL Server can be installed from Debian or conda-forge, so the suite runs only on one that it is lent.
const url = process.env.DELTAMARK_TEST_MSSQL_URL;

if (url) connectorSuite(await mssqlSystem(url));
else describe.todo('the connector suite on the SQL Server that DELTAMARK_TEST_MSSQL_URL names');
